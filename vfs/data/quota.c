#include "vfs/data/quota.h"

#include "base/account.h"

static void nothing_is_mapped(void)
{
}

struct quota_hooks quota_hooks = {nothing_is_mapped, nothing_is_mapped, nothing_is_mapped};

static uint64_t room_below(uint64_t limit, uint64_t used)
{
    return limit > used ? limit - used : 0;
}

uint64_t quota_memory_room(void)
{
    uint64_t limit = account_limit(ACCOUNT_MEMORY);

    return room_below(limit - MIN(limit / 16, 16 * MIB), account_used(ACCOUNT_MEMORY));
}

bool quota_memory_fits(uint64_t bytes)
{
    return bytes <= quota_memory_room() && account_memory_fits(bytes);
}

uint64_t quota_disk_room(const struct quota *quota)
{
    uint64_t room = quota->limit ? room_below(quota->limit, quota->used) : UINT64_MAX;

    return quota->off_disk
               ? room
               : MIN(room, room_below(account_limit(ACCOUNT_DISK), account_used(ACCOUNT_DISK)));
}

uint64_t quota_room(const struct quota *quota)
{
    quota_hooks.catch_up();
    return MIN(quota_memory_room(), quota_disk_room(quota));
}

bool quota_fits(const struct quota *quota, uint64_t bytes)
{
    return bytes <= quota_room(quota) && (quota->off_disk || account_memory_fits(bytes));
}

bool quota_admits(const struct quota *quota, uint64_t bytes)
{
    if (quota_fits(quota, bytes))
        return true;
    quota_hooks.reclaim();

    bool is_disk = bytes > quota_disk_room(quota) && bytes <= quota_memory_room();

    return quota_fits(quota, bytes) || account_refuse(is_disk ? ACCOUNT_DISK : ACCOUNT_MEMORY);
}

void quota_overdraw(struct quota *quota, uint64_t bytes)
{
    if (!quota->off_disk)
        account_overdraw(ACCOUNT_DISK, bytes);
    quota->used += bytes;
}

bool quota_is_overdrawn(const struct quota *quota)
{
    return (quota->limit && quota->used > quota->limit) ||
           (!quota->off_disk && account_used(ACCOUNT_DISK) > account_limit(ACCOUNT_DISK));
}

bool quota_charge(struct quota *quota, uint64_t bytes)
{
    bool admitted = quota_admits(quota, bytes);

    if (admitted)
        quota_overdraw(quota, bytes);
    return admitted;
}

void quota_refund(struct quota *quota, uint64_t bytes)
{
    if (!quota->off_disk)
        account_refund(ACCOUNT_DISK, bytes);
    quota->used -= bytes;
}
