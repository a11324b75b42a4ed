/*
 * A ctime proves something only if this kernel set it from its clock. Anything that was made
 * elsewhere and mounted, such as a reproducible image, has whatever times and inode numbers its
 * maker chose. So file systems are listed by what is known of them, and any other is not believed.
 */
#include "base/host/file_identity.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <linux/major.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>

#include "base/checksum.h"
#include "base/host/procfs.h"

#define ZFS_MAGIC       0x2fc12fc1
#define BCACHEFS_MAGIC  0xca451a4e
#define VBOXSF_MAGIC    0x786f4256
#define MOUNT_ID_UNIQUE 0x4000U /* STATX_MNT_ID_UNIQUE */

static enum identity_span span_of(const struct statfs *system, const struct stat *status)
{
    bool is_image = major(status->st_dev) == LOOP_MAJOR || major(status->st_dev) == NBD_MAJOR;

    if (timespec_to_nanos(status->st_ctim) > time_real())
        return IDENTITY_NEVER;
    switch (system->f_type) {
    case EXT4_SUPER_MAGIC:
    case XFS_SUPER_MAGIC:
    case BTRFS_SUPER_MAGIC:
    case F2FS_SUPER_MAGIC:
    case ZFS_MAGIC:
    case BCACHEFS_MAGIC:
        /* The tools that fill a disk without mounting it write whole seconds. */
        return is_image || !status->st_ctim.tv_nsec ? IDENTITY_WHILE_MOUNTED : IDENTITY_ALWAYS;
    case TMPFS_MAGIC:
    case OVERLAYFS_SUPER_MAGIC:
    case SQUASHFS_MAGIC:
    case EROFS_SUPER_MAGIC_V1:
    case ISOFS_SUPER_MAGIC:
        return IDENTITY_WHILE_MOUNTED;
    default:
        return IDENTITY_NEVER;
    }
}

int file_identify(int fd, struct file_identity *identity)
{
    struct stat status;
    struct statfs system;

    if (fstat(fd, &status) || fstatfs(fd, &system))
        return -errno;
    if (!S_ISREG(status.st_mode) || !status.st_nlink)
        return -EINVAL;
    *identity = (struct file_identity){
        .device = status.st_dev,
        .inode = status.st_ino,
        .size = (uint64_t)status.st_size,
        .modified = status.st_mtim,
        .changed = status.st_ctim,
    };
    memcpy(&identity->file_system, &system.f_fsid, sizeof identity->file_system);
    return (int)span_of(&system, &status);
}

bool file_is_unchanged(int fd, const struct file_identity *identity)
{
    struct file_identity now;

    return file_identify(fd, &now) >= 0 && memcmp(&now, identity, sizeof now) == 0;
}

nanos identity_settles_at(const struct file_identity *identity)
{
    nanos tick = identity->changed.tv_nsec ? 20 * MILLISECOND : 2 * SECOND;

    return time_add(timespec_to_nanos(identity->changed), tick);
}

bool mount_instance(int fd, uint64_t *instance)
{
    char boot[PROC_TEXT_BYTES];
    struct statx status;

    if (statx(fd, "", AT_EMPTY_PATH, MOUNT_ID_UNIQUE, &status) ||
        !(status.stx_mask & MOUNT_ID_UNIQUE) || !proc_read(boot, "/proc/sys/kernel/random/boot_id"))
        return false;
    *instance = checksum_bytes(boot, strlen(boot)) + status.stx_mnt_id;
    return true;
}

bool is_kernel_file(int fd)
{
    static const long magics[] = {
        PROC_SUPER_MAGIC,    SYSFS_MAGIC,        DEBUGFS_MAGIC,  TRACEFS_MAGIC,
        SECURITYFS_MAGIC,    BPF_FS_MAGIC,       EFIVARFS_MAGIC, CGROUP_SUPER_MAGIC,
        CGROUP2_SUPER_MAGIC, DEVPTS_SUPER_MAGIC,
    };
    struct statfs fs;

    if (fstatfs(fd, &fs))
        return true;
    for (size_t i = 0; i < ARRAY_SIZE(magics); i++)
        if (fs.f_type == magics[i])
            return true;
    return false;
}

bool is_remote_file(int fd)
{
    static const uint32_t remote[] = {NFS_SUPER_MAGIC,  CIFS_SUPER_MAGIC,  SMB2_SUPER_MAGIC,
                                      FUSE_SUPER_MAGIC, V9FS_MAGIC,        CEPH_SUPER_MAGIC,
                                      AFS_FS_MAGIC,     OCFS2_SUPER_MAGIC, VBOXSF_MAGIC};
    struct statfs system = {0};

    fstatfs(fd, &system);
    for (size_t i = 0; i < ARRAY_SIZE(remote); i++)
        if ((uint32_t)system.f_type == remote[i])
            return true;
    return false;
}
