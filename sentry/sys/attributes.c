/* The calls that change a file's mode, owner and times. */
#include "vfs/core/attributes.h"

#include <sys/syscall.h>
#include <sys/time.h>
#include <utime.h>

#include "sentry/sys/path_arg.h"

static const struct timespec now = {.tv_nsec = UTIME_NOW};

/* Finds what a call is to change: an open file, which takes no flags, or else what a path names. */
static int find_file(struct task *t, bool is_open, int fd, guest_ptr path, int flags,
                     struct path *out)
{
    if (flags & ~(is_open ? 0 : AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH))
        return -EINVAL;
    return path_arg_lookup(t, fd, path, is_open ? AT_DESCRIPTOR : flags, out);
}

long sys_fchmodat2(struct task *t, const union arg *a)
{
    AUTO_PATH struct path found = {0};
    int error = find_file(t, t->nr == SYS_fchmod, a[0].i, a[1].ptr, a[3].i, &found);
    return error ?: vfs_chmod(found, a[2].u);
}

long sys_fchownat(struct task *t, const union arg *a)
{
    AUTO_PATH struct path found = {0};
    int error = find_file(t, t->nr == SYS_fchown, a[0].i, a[1].ptr, a[4].i, &found);
    return error ?: vfs_chown(found, a[2].u, a[3].u);
}

static long set_times_at(struct task *t, int dir_fd, guest_ptr path, const struct timespec *times,
                         int flags)
{
    AUTO_PATH struct path found = {0};
    int error = find_file(t, !path.raw && dir_fd != AT_FDCWD, dir_fd, path, flags, &found);
    return error ?: vfs_utimes(found, times);
}

long sys_utimensat(struct task *t, const union arg *a)
{
    struct timespec times[2] = {now, now};

    if (copy_optional_in(times, a[2].ptr, sizeof times))
        return -EFAULT;
    if (times[0].tv_nsec == UTIME_OMIT && times[1].tv_nsec == UTIME_OMIT)
        return 0;
    return set_times_at(t, a[0].i, a[1].ptr, times, a[3].i);
}

long sys_futimesat(struct task *t, const union arg *a)
{
    struct timeval given[2];
    struct timespec times[2] = {now, now};

    if (copy_optional_in(given, a[2].ptr, sizeof given))
        return -EFAULT;
    for (int i = 0; a[2].ptr.raw && i < 2; i++) {
        if (given[i].tv_usec < 0 || given[i].tv_usec >= SECOND / MICROSECOND)
            return -EINVAL;
        times[i] = (struct timespec){given[i].tv_sec, given[i].tv_usec * MICROSECOND};
    }
    return set_times_at(t, a[0].i, a[1].ptr, times, 0);
}

long sys_utime(struct task *t, const union arg *a)
{
    struct utimbuf given = {0};
    int error = copy_optional_in(&given, a[1].ptr, sizeof given);
    long nsec = a[1].ptr.raw ? 0 : UTIME_NOW;

    return error
               ?: set_times_at(t, AT_FDCWD, a[0].ptr,
                               (struct timespec[]){{given.actime, nsec}, {given.modtime, nsec}}, 0);
}
