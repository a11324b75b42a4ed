#include "vfs/data/spill.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "abi/guest/journal.h"
#include "abi/warden/client.h"
#include "abi/warden/spill.h"
#include "base/account.h"
#include "base/heap.h"
#include "base/list.h"
#include "base/timer.h"

/* The warden waits about a second for memory to be given up, before it kills a process. */
#define MEMORY_SHARE_MAX (256 * MIB)
#define RETRY_AFTER      (100 * MILLISECOND)

/* The warden counts all of a range as new, though the file may have most of it: see its SLACK. */
#define RESERVE_STEP (32 * MIB)

#define GATHERED_PIECE_MAX (32 * KIB) /* a larger one costs more to copy than to write alone */

struct spare {
    struct list link;
    struct spill_file file;
};

struct spill_settings spill_settings;

static struct list spares;
static uint64_t used;
static int last_error;

static struct {
    bool is_allowed, lost;
    struct spill_file file;
    uint64_t offset;
    size_t len;
    char bytes[JOURNAL_MAX];
} gathered;

/* The requests below wait under the lock: room is found in the middle of a change to a file. */
static int ask_for_file(struct spill_file *out)
{
    static uint32_t opened;
    static nanos retry_at;
    uint32_t step = SPILL_OPEN;
    struct warden_exchange exchange = {
        .request = &step, .request_len = sizeof step, .reply_fd = &out->fd};

    if (!spill_settings.room || time_now() < retry_at)
        return -ENOSPC;

    long result = warden_ask(REQUEST_SPILL, &exchange);

    out->number = opened;
    opened += result >= 0;
    if (result >= 0 && out->fd >= 0)
        return 0;
    last_error = result < 0 ? (int)-result : EMFILE;
    retry_at = time_now() + RETRY_AFTER;
    return -ENOSPC;
}

int spill_open(bool is_private, struct spill_file *out)
{
    AUTO_FREE struct spare *spare = is_private ? NULL : list_first(&spares, struct spare, link);

    if (!spare)
        return ask_for_file(out);
    list_remove(&spare->link);
    account_refund(ACCOUNT_HOST_FDS, 1);
    *out = spare->file;
    return 0;
}

/* When a file that was ever cut to nothing is closed, ext4 writes it all out. So a hole stays. */
void spill_close(struct spill_file file)
{
    spill_flush();

    bool is_empty =
        (ftruncate(file.fd, 1) == 0 &&
         fallocate(file.fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, PAGE_BYTES) == 0) ||
        ftruncate(file.fd, 0) == 0;
    struct spare *spare = is_empty ? heap_new(struct spare) : NULL;

    if (!spare) {
        close(file.fd);
        return;
    }
    spare->file = file;
    list_append(&spares, &spare->link);
    account_overdraw(ACCOUNT_HOST_FDS, 1);
}

/* A file system that cannot reserve is used all the same, as any program would use it. */
int spill_reserve(struct spill_file file, uint64_t start, uint64_t end)
{
    struct spill_range range = {.step = SPILL_RESERVE, .file = file.number, .offset = start};
    struct warden_exchange exchange = {.request = &range, .request_len = sizeof range};
    long result = 0;

    for (; result >= 0 && range.offset < end; range.offset += range.len) {
        range.len = MIN(end - range.offset, RESERVE_STEP);
        result = warden_ask(REQUEST_SPILL, &exchange);
    }
    if (result >= 0 || result == -EOPNOTSUPP)
        return 0;
    last_error = (int)-result;
    return -ENOSPC;
}

size_t spill_write(struct spill_file file, const void *bytes, size_t len, uint64_t offset)
{
    spill_flush();

    ssize_t written = pwrite(file.fd, bytes, len, (off_t)offset);

    last_error = written < 0 ? errno : (size_t)written < len ? ENOSPC : 0;
    return MAX(written, 0);
}

void spill_begin_gathering(void)
{
    gathered.is_allowed = true;
}

bool spill_gather(struct spill_file file, const void *bytes, size_t len, uint64_t offset)
{
    if (!gathered.is_allowed || len > GATHERED_PIECE_MAX)
        return false;
    if (file.fd != gathered.file.fd || offset != gathered.offset + gathered.len ||
        len > sizeof gathered.bytes - gathered.len) {
        spill_flush();
        gathered.file = file;
        gathered.offset = offset;
    }
    memcpy(gathered.bytes + gathered.len, bytes, len);
    gathered.len += len;
    return true;
}

void spill_flush(void)
{
    if (gathered.len)
        gathered.lost |= pwrite(gathered.file.fd, gathered.bytes, gathered.len,
                                (off_t)gathered.offset) != (ssize_t)gathered.len;
    gathered.len = 0;
}

bool spill_end_gathering(void)
{
    spill_flush();

    bool lost = gathered.lost;

    gathered.is_allowed = gathered.lost = false;
    return !lost;
}

void spill_charge(uint64_t bytes)
{
    used += bytes;
}

void spill_refund(uint64_t bytes)
{
    used -= bytes;
}

uint64_t spill_used(void)
{
    return used;
}

uint64_t spill_room(void)
{
    return spill_settings.room - MIN(used, spill_settings.room);
}

int spill_error(void)
{
    return last_error;
}

uint64_t spill_memory_share(void)
{
    return MIN(account_limit(ACCOUNT_MEMORY) / 8, MEMORY_SHARE_MAX);
}
