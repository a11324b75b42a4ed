/* The calls that change a file's mode, owner and times. */
#include "vfs/core/attributes.h"

#include <sys/time.h>
#include <utime.h>

#include "sentry/sys/path_arg.h"

static const struct timespec now = {.tv_nsec = UTIME_NOW};

#define LOOKUP_FLAGS (AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH)

static long chmod_at(struct task *t, int dir_fd, guest_ptr path, mode_t mode, int flags)
{
    AUTO_PATH struct path found = {0};
    return path_arg_lookup(t, dir_fd, path, flags, &found) ?: vfs_chmod(found, mode);
}

long sys_fchmod(struct task *t, const union arg *a)
{
    return chmod_at(t, a[0].i, NO_PATH, a[1].u, AT_DESCRIPTOR);
}

long sys_fchmodat2(struct task *t, const union arg *a)
{
    return a[3].i & ~LOOKUP_FLAGS ? -EINVAL : chmod_at(t, a[0].i, a[1].ptr, a[2].u, a[3].i);
}

/* `ids` are the user and the group. */
static long chown_at(struct task *t, int dir_fd, guest_ptr path, const union arg *ids, int flags)
{
    AUTO_PATH struct path found = {0};
    return path_arg_lookup(t, dir_fd, path, flags, &found) ?: vfs_chown(found, ids[0].u, ids[1].u);
}

long sys_fchown(struct task *t, const union arg *a)
{
    return chown_at(t, a[0].i, NO_PATH, &a[1], AT_DESCRIPTOR);
}

long sys_fchownat(struct task *t, const union arg *a)
{
    return a[4].i & ~LOOKUP_FLAGS ? -EINVAL : chown_at(t, a[0].i, a[1].ptr, &a[2], a[4].i);
}

static long set_times_at(struct task *t, int dir_fd, guest_ptr path, const struct timespec *times,
                         int flags)
{

    bool by_descriptor = !path.raw && dir_fd != AT_FDCWD;

    if (flags & ~(by_descriptor ? 0 : LOOKUP_FLAGS))
        return -EINVAL;

    AUTO_PATH struct path found = {0};
    int error = path_arg_lookup(t, dir_fd, path, by_descriptor ? AT_DESCRIPTOR : flags, &found);

    return error ? error : vfs_utimes(found, times);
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
