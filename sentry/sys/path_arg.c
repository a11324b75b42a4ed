#include "sentry/sys/path_arg.h"

int path_arg_read(struct task *t, int dir_fd, guest_ptr path, int flags, struct path_arg *out)
{
    bool omitted = !path.raw && (flags & AT_EMPTY_PATH) && (flags & AT_NULL_IS_EMPTY);
    long len = omitted ? (out->text[0] = '\0') : copy_string_in(out->text, path, sizeof out->text);

    if (len < 0)
        return (int)len;
    if (len == 0 && !(flags & AT_EMPTY_PATH))
        return -ENOENT;
    out->start = FROM_CWD;
    if (dir_fd == AT_FDCWD || (out->text[0] == '/' && !(flags & AT_IN_ROOT)))
        return 0;

    const struct file *dir = fd_lookup_any(t->caller.fds, dir_fd);

    if (!dir)
        return -EBADF;
    out->start = file_path(dir);
    return 0;
}

int path_arg_lookup(struct task *t, int dir_fd, guest_ptr path, int flags, struct path *out)
{
    if (flags & AT_DESCRIPTOR) {
        const struct file *file = fd_lookup(t->caller.fds, dir_fd);

        if (!file)
            return -EBADF;
        *out = path_get(file_path(file));
        return 0;
    }

    struct path_arg arg;
    int error = path_arg_read(t, dir_fd, path, flags, &arg);

    if (error)
        return error;
    return path_lookup(arg.start, arg.text,
                       PATH_EMPTY | (flags & AT_SYMLINK_NOFOLLOW ? PATH_NOFOLLOW : 0), out);
}
