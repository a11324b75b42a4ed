/* The calls that make, remove and move names. */
#include <stdio.h>

#include "sentry/sys/path_arg.h"

static long make_at(struct task *t, int dir_fd, guest_ptr path, mode_t mode, dev_t rdev)
{
    struct path_arg arg;
    int error = path_arg_read(t, dir_fd, path, 0, &arg);

    return error ? error : path_mknod(arg.start, arg.text, mode, rdev, NULL);
}

long sys_mkdirat(struct task *t, const union arg *a)
{
    return make_at(t, a[0].i, a[1].ptr, S_IFDIR | (a[2].u & (ACCESSPERMS | S_ISVTX)), 0);
}

long sys_mknodat(struct task *t, const union arg *a)
{
    mode_t mode = a[2].u;
    mode_t type = mode & S_IFMT ? mode & S_IFMT : S_IFREG;

    if (S_ISDIR(type))
        return -EPERM;
    if (!S_ISREG(type) && !S_ISCHR(type) && !S_ISBLK(type) && !S_ISFIFO(type) && !S_ISSOCK(type))
        return -EINVAL;
    return make_at(t, a[0].i, a[1].ptr, type | (mode & ALLPERMS), a[3].u);
}

long sys_symlinkat(struct task *t, const union arg *a)
{
    struct path_arg to, arg;
    int error =
        path_arg_read(t, AT_FDCWD, a[0].ptr, 0, &to) ?: path_arg_read(t, a[1].i, a[2].ptr, 0, &arg);
    return error ? error : path_symlink(arg.start, arg.text, to.text);
}

long sys_linkat(struct task *t, const union arg *a)
{
    int flags = a[4].i;

    if (flags & ~(AT_SYMLINK_FOLLOW | AT_EMPTY_PATH))
        return -EINVAL;
    if (!(flags & AT_SYMLINK_FOLLOW))
        flags |= AT_SYMLINK_NOFOLLOW;

    AUTO_PATH struct path existing = {0};
    struct path_arg arg;
    int error = path_arg_lookup(t, a[0].i, a[1].ptr, flags, &existing)
                    ?: path_arg_read(t, a[2].i, a[3].ptr, 0, &arg);
    return error ? error : path_link(arg.start, arg.text, existing);
}

long sys_unlinkat(struct task *t, const union arg *a)
{
    struct path_arg arg;
    int error = a[2].i & ~AT_REMOVEDIR ? -EINVAL : path_arg_read(t, a[0].i, a[1].ptr, 0, &arg);

    if (error)
        return error;
    return path_remove(arg.start, arg.text, a[2].i);
}

static int locate_entry(struct task *t, int dir_fd, guest_ptr path, struct location *out)
{
    struct path_arg arg;
    int error = path_arg_read(t, dir_fd, path, 0, &arg);

    return error ? error : path_locate(arg.start, arg.text, PATH_ENTRY, out);
}

long sys_renameat2(struct task *t, const union arg *a)
{
    unsigned flags = a[4].u;

    if (flags != RENAME_EXCHANGE && (flags & ~(RENAME_NOREPLACE | RENAME_WHITEOUT)))
        return -EINVAL;

    AUTO_LOCATION struct location from = {0};
    AUTO_LOCATION struct location to = {0};
    int error = locate_entry(t, a[0].i, a[1].ptr, &from) ?: locate_entry(t, a[2].i, a[3].ptr, &to);
    return error ? error : location_rename(&from, &to, flags);
}
