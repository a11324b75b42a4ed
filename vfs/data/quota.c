#include "vfs/data/quota.h"

#include <errno.h>
#include <string.h>

#include "abi/warden/client.h"
#include "base/account.h"
#include "base/timer.h"
#include "vfs/data/spill.h"

#define NOTICE_REST (60 * SECOND)

static void nothing_is_mapped(void)
{
}

static void it_is_not_mapped(const struct node *node)
{
}

struct quota_hooks quota_hooks = {nothing_is_mapped, nothing_is_mapped, nothing_is_mapped,
                                  it_is_not_mapped};
struct limit_names limit_names = {.memory = ""};
bool quota_disk_is_given;

/* Which limit refused last, until that is told. Names and the host's disk leave no word here. */
static enum shortage {
    SHORT_OF_MEMORY,
    SHORT_OF_MOUNT,
    SHORT_OF_DISK,
    SHORT_OF_HOST_DISK,
    SHORTAGE_COUNT
} shortage;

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

bool quota_spills(const struct quota *quota)
{
    return quota->spills && spill_settings.room;
}

uint64_t quota_total_room(const struct quota *quota)
{
    uint64_t in_memory = quota_room(quota);

    return quota->spills ? MIN(in_memory + spill_room(), quota_disk_room(quota)) : in_memory;
}

static bool refuse(const struct quota *quota, uint64_t bytes, enum shortage otherwise)
{
    if (quota->limit && bytes > room_below(quota->limit, quota->used))
        shortage = SHORT_OF_MOUNT;
    else
        shortage = bytes > quota_disk_room(quota) ? SHORT_OF_DISK : otherwise;
    return account_refuse(shortage == SHORT_OF_MEMORY ? ACCOUNT_MEMORY : ACCOUNT_DISK);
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
    return quota_fits(quota, bytes) || refuse(quota, bytes, SHORT_OF_MEMORY);
}

bool quota_admits_spilled(const struct quota *quota, uint64_t bytes)
{
    quota_hooks.catch_up();
    if (bytes > MIN(quota_disk_room(quota), spill_room()))
        quota_hooks.reclaim();
    return bytes <= MIN(quota_disk_room(quota), spill_room()) ||
           refuse(quota, bytes, SHORT_OF_DISK);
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

static void tell_shortage(const struct quota *quota, enum shortage what)
{
    const struct limit_names *names = &limit_names;

    if (what == SHORT_OF_MOUNT)
        warden_notice("no room for files: a tmpfs has reached its size");
    else if (what == SHORT_OF_DISK)
        warden_notice("no room for files: they have reached %s", names->disk);
    else if (what == SHORT_OF_HOST_DISK)
        warden_notice("no room for files beyond --memory %s: they cannot spill to %s: %s",
                      names->memory, names->spill_path,
                      spill_error() == EOPNOTSUPP ? "its file system has no O_TMPFILE; see --spill"
                      : spill_error() == ENOSPC   ? "the host's disk is full"
                                                  : strerror(spill_error()));
    else
        warden_notice("no room for files beyond --memory %s: %s", names->memory,
                      !quota->spills           ? "a tmpfs and shared memory never spill"
                      : *names->spill_obstacle ? names->spill_obstacle
                                               : "these cannot spill while they are in use");
}

long quota_explain(const struct quota *quota, long result)
{
    static nanos quiet_until[SHORTAGE_COUNT];
    enum shortage what = shortage;

    shortage = SHORT_OF_MEMORY;
    if (result != -ENOSPC || !*limit_names.memory)
        return result;
    if (what == SHORT_OF_MEMORY && quota_spills(quota))
        what = spill_room() < 2 * MIB ? SHORT_OF_DISK : spill_error() ? SHORT_OF_HOST_DISK : what;
    if (time_now() >= quiet_until[what]) {
        quiet_until[what] = time_now() + NOTICE_REST;
        tell_shortage(quota, what);
    }
    return result;
}
