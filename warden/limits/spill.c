/*
 * The spill's files. No seal or resource limit can bound what several files on a disk take
 * together, so the warden keeps each of them open until the end, and measures them as it does
 * memory. A sentry that keeps to its own count stays well below the ceiling.
 */
#include "abi/warden/spill.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/host/message.h"
#include "base/host/process.h"
#include "warden/confine/guests.h"
#include "warden/limits/limits.h"
#include "warden/services/plan.h"

#define FILES_MAX  16384
#define WRITE_RATE 4 /* bytes a nanosecond that the files are taken to grow by */
#define SLACK      MAX(plan.spill.room / 16, 64 * MIB)

static struct spill_file {
    int fd;
    uint64_t reserved_to;
} files[FILES_MAX];
static uint32_t file_count;

/* What is left below the ceiling. XFS allocates past the end unasked, and takes that back. */
static int64_t headroom(void)
{
    int64_t left = (int64_t)(plan.spill.room + SLACK);
    struct stat st;
    for (const struct spill_file *file = files; file < files + file_count; file++)
        if (fstat(file->fd, &st) == 0)
            left -= MIN(st.st_blocks * S_BLKSIZE, MAX(st.st_size, (off_t)file->reserved_to));
    return left;
}

/* Once the guests are frozen, only a broken sentry goes on writing. */
static void check_spill(struct timer *timer)
{
    static int64_t least;
    int64_t left = headroom();
    if (left < least && least) {
        guests_kill(guests_sentry());
    } else if (left < least) {
        least = left - (int64_t)SLACK;
        complain(0, "killed: files on the disk have outgrown %s", plan.spill.limit);
        limits_fail();
    }
    timer_arm(timer, time_now() + MAX((left - least) / WRITE_RATE, MILLISECOND));
}

static struct timer checking = {.fire = check_spill};

/* O_EXCL: it can never be given a name. Without copy-on-write, what is reserved stays so. */
void serve_spill_open(struct request *request)
{
    int fd = !raise_limit(RLIMIT_NOFILE) && file_count < MIN(getdtablesize() / 2U, FILES_MAX)
                 ? openat(plan.spill.directory, ".", O_TMPFILE | O_EXCL | O_RDWR | O_CLOEXEC, 0600)
                 : (errno = EMFILE, -1);
    if (fd < 0)
        return link_answer(request, -errno);
    ioctl(fd, FS_IOC_SETFLAGS, &(int){FS_NOCOW_FL});
    files[file_count++].fd = fd;
    if (!checking.armed)
        check_spill(&checking);
    link_reply(request, 0, NULL, 0, fd);
}

/* The time until the next check stands for the headroom, and a range uses up its part of that. */
void serve_spill_reserve(struct request *request)
{
    const struct spill_range *range = request->payload;
    if ((request->malformed = range->file >= file_count || (range->offset | range->len) >> 62))
        return;
    struct spill_file *file = &files[range->file];
    nanos due = checking.deadline - (nanos)range->len / WRITE_RATE;
    if (due < time_now() + MILLISECOND && (int64_t)range->len > headroom())
        return link_answer(request, -EDQUOT);
    timer_arm(&checking, due);
    file->reserved_to = MAX(file->reserved_to, range->offset + range->len);
    bool failed = fallocate(file->fd, FALLOC_FL_KEEP_SIZE, (off_t)range->offset, (off_t)range->len);
    link_answer(request, failed ? -errno : 0);
}
