#include "vfs/fs/quota.h"

#include "base/account.h"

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

uint64_t quota_room(const struct quota *quota)
{
    uint64_t room = quota_memory_room();

    if (!quota->off_disk)
        room = MIN(room, room_below(account_limit(ACCOUNT_DISK), account_used(ACCOUNT_DISK)));
    return quota->limit ? MIN(room, room_below(quota->limit, quota->used)) : room;
}

bool quota_charge(struct quota *quota, uint64_t bytes)
{
    if (bytes > quota_room(quota))
        return account_refuse(bytes > quota_memory_room() ? ACCOUNT_MEMORY : ACCOUNT_DISK);
    if (!quota->off_disk && !account_memory_fits(bytes))
        return account_refuse(ACCOUNT_MEMORY);
    if (!quota->off_disk && !account_charge(ACCOUNT_DISK, bytes))
        return false;
    quota->used += bytes;
    return true;
}

void quota_refund(struct quota *quota, uint64_t bytes)
{
    if (!quota->off_disk)
        account_refund(ACCOUNT_DISK, bytes);
    quota->used -= bytes;
}
