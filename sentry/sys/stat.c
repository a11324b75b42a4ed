/* The calls that ask about a file, and change nothing. */
#include <linux/securebits.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "sentry/mm/mapped_files.h"
#include "sentry/sys/path_arg.h"
#include "vfs/core/mount.h"

#define STAT_FLAGS (AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT | AT_EMPTY_PATH | AT_STATX_SYNC_TYPE)

static int stat_target(struct task *t, int dir_fd, guest_ptr path, int flags, struct path *out)
{
    if (flags & ~STAT_FLAGS)
        return -EINVAL;
    return path_arg_lookup(t, dir_fd, path, flags | AT_NULL_IS_EMPTY, out);
}

static long put_stat(struct inode *inode, guest_ptr to)
{
    struct stat st;

    inode_stat(inode, &st);
    return copy_out(to, &st, sizeof st);
}

long sys_newfstatat(struct task *t, const union arg *a)
{
    AUTO_PATH struct path found = {0};

    return stat_target(t, a[0].i, a[1].ptr, a[3].i, &found)
               ?: put_stat(path_inode(found), a[2].ptr);
}

long sys_fstat(struct task *t, const union arg *a)
{
    const struct file *file = fd_lookup_any(t->caller.fds, a[0].i);

    return file ? put_stat(file_inode(file), a[1].ptr) : -EBADF;
}

static struct statx_timestamp timestamp(struct timespec time)
{
    return (struct statx_timestamp){.tv_sec = time.tv_sec, .tv_nsec = time.tv_nsec};
}

long sys_statx(struct task *t, const union arg *a)
{
    AUTO_PATH struct path found = {0};

    if ((a[3].u & STATX__RESERVED) || (a[2].i & AT_STATX_SYNC_TYPE) == AT_STATX_SYNC_TYPE)
        return -EINVAL;

    int error = stat_target(t, a[0].i, a[1].ptr, a[2].i, &found);

    if (error)
        return error;

    struct stat st;
    nanos born = path_inode(found)->born;

    inode_stat(path_inode(found), &st);
    struct statx description = {
        .stx_mask = STATX_BASIC_STATS | STATX_MNT_ID | (born ? STATX_BTIME : 0),
        .stx_btime = timestamp(nanos_to_timespec(born)),
        .stx_blksize = st.st_blksize,
        .stx_attributes = path_is_mount_root(found) ? STATX_ATTR_MOUNT_ROOT : 0,
        .stx_nlink = st.st_nlink,
        .stx_uid = st.st_uid,
        .stx_gid = st.st_gid,
        .stx_mode = st.st_mode,
        .stx_ino = st.st_ino,
        .stx_size = st.st_size,
        .stx_blocks = st.st_blocks,
        .stx_attributes_mask = STATX_ATTR_MOUNT_ROOT,
        .stx_atime = timestamp(st.st_atim),
        .stx_ctime = timestamp(st.st_ctim),
        .stx_mtime = timestamp(st.st_mtim),
        .stx_rdev_major = major(st.st_rdev),
        .stx_rdev_minor = minor(st.st_rdev),
        .stx_dev_major = major(st.st_dev),
        .stx_dev_minor = minor(st.st_dev),
        .stx_mnt_id = found.mount->id,
    };

    return copy_out(a[4].ptr, &description, sizeof description);
}

/* A handle tells files apart. It opens none, since no guest has CAP_DAC_READ_SEARCH. */
long sys_name_to_handle_at(struct task *t, const union arg *a)
{
    enum {
        TYPE_WIDE_INODE = 0x81
    };
    struct {
        uint32_t bytes, type;
        uint64_t ino;
        uint32_t dev;
    } __attribute__((packed)) handle;
    const uint32_t header = offsetof(typeof(handle), ino), needed = sizeof handle - header;
    int flags = (a[4].i & AT_EMPTY_PATH) | (a[4].i & AT_SYMLINK_FOLLOW ? 0 : AT_SYMLINK_NOFOLLOW);
    AUTO_PATH struct path found = {0};

    if (a[4].i & ~(AT_SYMLINK_FOLLOW | AT_EMPTY_PATH))
        return -EINVAL;

    int error = path_arg_lookup(t, a[0].i, a[1].ptr, flags, &found);

    if (error)
        return error;

    const struct inode *inode = path_inode(found);

    if (!inode->fs->exportable)
        return -EOPNOTSUPP;
    if (copy_in(&handle, a[2].ptr, header))
        return -EFAULT;
    if (handle.bytes > MAX_HANDLE_SZ)
        return -EINVAL;

    bool fits = handle.bytes >= needed;

    handle = (typeof(handle)){needed, TYPE_WIDE_INODE, inode->ino, inode->dev};
    error = copy_out(a[3].ptr, &(int){found.mount->id}, sizeof(int))
                ?: copy_out(a[2].ptr, &handle, fits ? sizeof handle : header);
    return error ?: fits ? 0 : -EOVERFLOW;
}

static long put_statfs(const struct task *t, struct path path, guest_ptr to)
{
    struct statfs st;

    if (mapped_files_reclaim())
        return -EWAIT_UNINTERRUPTIBLE;
    mount_statfs(path.mount, path_inode(path)->fs, &st);

    uint64_t ustat[4] = {(uint32_t)st.f_bfree, st.f_ffree};

    return t->nr == SYS_ustat ? copy_out(to, ustat, sizeof ustat) : copy_out(to, &st, sizeof st);
}

long sys_statfs(struct task *t, const union arg *a)
{
    AUTO_PATH struct path found = {0};
    return path_arg_lookup(t, AT_FDCWD, a[0].ptr, 0, &found) ?: put_statfs(t, found, a[1].ptr);
}

long sys_fstatfs(struct task *t, const union arg *a)
{
    const struct file *file = fd_lookup_any(t->caller.fds, a[0].i);

    return file ? put_statfs(t, file_path(file), a[1].ptr) : -EBADF;
}

long sys_ustat(struct task *t, const union arg *a)
{
    list_for_each(mount, &all_mounts, struct mount, link) {
        if (dentry_inode(mount->root)->dev == a[0].u)
            return put_statfs(t, (struct path){mount, mount->root}, a[1].ptr);
    }
    return -EINVAL;
}

/* What the caller could do with its real ids: a new reference, or NULL. */
static struct cred *real_cred(struct cred *cred)
{
    uint64_t capabilities = cred->uid == 0 ? cred->cap_permitted : 0;

    if (cred->securebits & SECBIT_NO_SETUID_FIXUP)
        capabilities = cred->cap_effective;
    if (cred->fsuid == cred->uid && cred->fsgid == cred->gid && cred->cap_effective == capabilities)
        return cred_get(cred);

    struct cred *real = cred_copy(cred, cred->group_count);

    if (real) {
        real->fsuid = cred->uid;
        real->fsgid = cred->gid;
        real->cap_effective = capabilities;
    }
    return real;
}

long sys_faccessat2(struct task *t, const union arg *a)
{
    int flags = a[3].i;
    if ((a[2].i & ~(R_OK | W_OK | X_OK)) ||
        (flags & ~(AT_EACCESS | AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH)))
        return -EINVAL;

    struct cred *own = t->caller.cred;
    struct cred *asked = flags & AT_EACCESS ? cred_get(own) : real_cred(own);
    AUTO_PATH struct path found = {0};

    if (!asked)
        return -ENOMEM;
    t->caller.cred = asked;

    int error =
        path_arg_lookup(t, a[0].i, a[1].ptr, flags, &found) ?: path_permission(found, a[2].i);
    t->caller.cred = own;
    cred_put(asked);
    return error;
}

long sys_readlinkat(struct task *t, const union arg *a)
{
    struct path_arg arg;
    AUTO_PATH struct path found = {0};
    int error = a[3].i > 0 ? path_arg_read(t, a[0].i, a[1].ptr, AT_EMPTY_PATH, &arg) : -EINVAL;

    if (error || (error = path_lookup(arg.start, arg.text, PATH_EMPTY | PATH_NOFOLLOW, &found)))
        return error;

    struct inode *link = path_inode(found);

    if (!S_ISLNK(link->mode))
        return arg.text[0] ? -EINVAL : -ENOENT;

    char target[PATH_MAX];
    long len = link->ops->readlink(link, target, sizeof target);

    if (len < 0)
        return len;
    len = MIN(len, a[3].i);
    return copy_out(a[2].ptr, target, len) < 0 ? -EFAULT : len;
}
