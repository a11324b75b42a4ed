/* The calls that open files. */
#include <linux/openat2.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/mman.h>
#include <unistd.h>

#include "sentry/sys/path_arg.h"
#include "sentry/trust/trust.h"
#include "vfs/core/inotify.h"
#include "vfs/tree/memory_file.h"

#ifndef MFD_NOEXEC_SEAL
#define MFD_NOEXEC_SEAL 0x08
#define MFD_EXEC        0x10
#endif

#define MEMFD_PREFIX "memfd:"

#define RESOLVE_PATH_FLAGS                                                                         \
    (RESOLVE_NO_XDEV | RESOLVE_NO_MAGICLINKS | RESOLVE_NO_SYMLINKS | RESOLVE_BENEATH |             \
     RESOLVE_IN_ROOT)
#define CREATING_FLAGS (O_CREAT | (O_TMPFILE & ~O_DIRECTORY))

#define INOTIFY_FLAGS                                                                              \
    (IN_ALL_EVENTS | IN_UNMOUNT | IN_Q_OVERFLOW | IN_IGNORED | IN_ONLYDIR | IN_DONT_FOLLOW |       \
     IN_EXCL_UNLINK | IN_MASK_CREATE | IN_MASK_ADD | IN_ISDIR | IN_ONESHOT)

static long open_at(struct task *t, int dir_fd, guest_ptr path, const struct open_how *how)
{
    struct path_arg arg;
    int error =
        path_arg_read(t, dir_fd, path, how->resolve & RESOLVE_IN_ROOT ? AT_IN_ROOT : 0, &arg);

    if (error)
        return error;

    /* Nothing is created or truncated for a caller that has no descriptor left. */
    int fd = fd_find_free(t->caller.fds, 0);
    AUTO_FILE struct file *file = NULL;

    if (fd < 0)
        return fd;
    error = path_open_confined(arg.start, arg.text, (int)how->flags, how->mode,
                               PATH_FROM_RESOLVE(how->resolve & RESOLVE_PATH_FLAGS), &file);
    if (unlikely(trust_added) && !error)
        error = trust_on_open(&file, (int)how->flags);
    return error ?: fd_install(t->caller.fds, file, how->flags & O_CLOEXEC);
}

long sys_openat(struct task *t, const union arg *a)
{
    return open_at(t, a[0].i, a[1].ptr, &(struct open_how){.flags = a[2].u, .mode = a[3].u});
}

long sys_openat2(struct task *t, const union arg *a)
{
    struct open_how how;
    int error = copy_extensible_in(&how, sizeof how, sizeof how, a[2].ptr, a[3].ul);

    if (error)
        return error;
    if ((how.flags & ~(uint64_t)(how.flags & O_PATH ? OPEN_PATH_FLAGS : OPEN_FLAGS)) ||
        (how.resolve & ~(uint64_t)(RESOLVE_PATH_FLAGS | RESOLVE_CACHED)) ||
        ((how.resolve & RESOLVE_BENEATH) && (how.resolve & RESOLVE_IN_ROOT)) ||
        (how.mode & ~(uint64_t)(how.flags & CREATING_FLAGS ? ALLPERMS : 0)))
        return -EINVAL;
    if ((how.resolve & RESOLVE_CACHED) && (how.flags & (CREATING_FLAGS | O_TRUNC)))
        return -EAGAIN;
    return open_at(t, a[0].i, a[1].ptr, &how);
}

long sys_memfd_create(struct task *t, const union arg *a)
{
    unsigned flags = a[1].u;
    char name[NAME_MAX + 1] = MEMFD_PREFIX;
    size_t prefix_len = strlen(name);

    if ((flags & ~(MFD_CLOEXEC | MFD_ALLOW_SEALING | MFD_NOEXEC_SEAL | MFD_EXEC)) ||
        ((flags & MFD_NOEXEC_SEAL) && (flags & MFD_EXEC)))
        return -EINVAL;

    long len = copy_string_in(name + prefix_len, a[0].ptr, sizeof name - prefix_len);

    if (len < 0)
        return len == -ENAMETOOLONG ? -EINVAL : len;

    AUTO_FILE struct file *file = NULL;
    unsigned seals = flags & MFD_ALLOW_SEALING ? 0 : F_SEAL_SEAL;
    int error = flags & MFD_NOEXEC_SEAL ? memory_file_sealed(name, DEFFILEMODE, F_SEAL_EXEC, &file)
                                        : memory_file_sealed(name, ACCESSPERMS, seals, &file);

    return error ? error : fd_install(t->caller.fds, file, flags & MFD_CLOEXEC);
}

long sys_inotify_init1(struct task *t, const union arg *a)
{
    int flags = a[0].i;
    AUTO_FILE struct file *file = NULL;
    int error =
        flags & ~(IN_CLOEXEC | IN_NONBLOCK) ? -EINVAL : inotify_open(flags & IN_NONBLOCK, &file);

    return error ? error : fd_install(t->caller.fds, file, flags & IN_CLOEXEC);
}

long sys_inotify_add_watch(struct task *t, const union arg *a)
{
    struct file *file = fd_lookup(t->caller.fds, a[0].i);
    uint32_t mask = a[2].u;

    if (!mask || (mask & ~INOTIFY_FLAGS))
        return -EINVAL;
    if (!file)
        return -EBADF;
    if (((mask & IN_MASK_ADD) && (mask & IN_MASK_CREATE)) || !file_is_inotify(file))
        return -EINVAL;

    AUTO_PATH struct path found = {0};
    int error = path_arg_lookup(t, AT_FDCWD, a[1].ptr,
                                mask & IN_DONT_FOLLOW ? AT_SYMLINK_NOFOLLOW : 0, &found);

    if (error)
        return error;
    if ((mask & IN_ONLYDIR) && !S_ISDIR(path_inode(found)->mode))
        return -ENOTDIR;
    error = inode_permission(path_inode(found), R_OK);
    return error ? error : inotify_watch(file, found.dentry, mask);
}

long sys_inotify_rm_watch(struct task *t, const union arg *a)
{
    struct file *file = fd_lookup(t->caller.fds, a[0].i);

    if (!file)
        return -EBADF;
    return file_is_inotify(file) ? inotify_unwatch(file, a[1].i) : -EINVAL;
}
