#include "helpers/commit/write/attributes.h"

#include <linux/limits.h>
#include <sys/xattr.h>

#define SET_IDS (S_ISUID | S_ISGID)

/* As a container's bind mount does. Any other share drops the guest's set-ID bits too. */
static bool takes_owners(const struct share *share)
{
    return share->in_step && !share->guarded && !share->is_home;
}

/* The bits in which the guest's mode differs from the one that it found; all, if it found none. */
static mode_t changed_bits(const struct change *change)
{
    const struct change *home =
        change->source && (change->arrived || change->copied) ? change->source : change;
    const struct record *found = home->amended ? home->sent_gone : home->gone;
    mode_t mode = change->file->head.mode;

    if (!found || ((found->head.mode ^ mode) & S_IFMT))
        return ALLPERMS;
    if (found->head.flags & KNOWS_MODE)
        return (found->head.mode ^ mode) & ALLPERMS;
    return S_ISDIR(mode) && found->head.base == stamp_of_directory(mode) ? mode & S_ISGID
                                                                         : ALLPERMS;
}

mode_t attributes_mode(const struct share *share, const struct change *change,
                       const struct stat *old)
{
    const struct record *file = change->file;
    bool is_directory = S_ISDIR(file->head.mode);
    mode_t before = (old->st_mode & S_IFMT) == change_new_type(change) ? old->st_mode : 0;
    mode_t changed = before ? changed_bits(change) : ALLPERMS;
    mode_t wanted = takes_owners(share) ? file->head.mode : record_permissions(file);

    if (change_has(change, TAKES_UMASK) && !takes_owners(share))
        wanted &= ~share->umask;

    mode_t mode = ((before & ~changed) | (wanted & changed)) & ALLPERMS;

    /* A guest's bytes never run with the host's set-ID bits, unless it could have set them. */
    if (!is_directory && !change_has(change, KEEPS_DATA))
        mode &= wanted | ~SET_IDS;
    return mode;
}

static int set_mode(const struct share *share, const struct change *change, const struct stat *old,
                    int fd)
{
    const struct change_record *head = &change->file->head;
    mode_t mode = attributes_mode(share, change, old);
    struct stat st;

    if (fstat(fd, &st))
        return -errno;

    /* A set-ID bit is given only with the owner that it was meant for. */
    mode_t refused =
        (st.st_uid != head->uid ? S_ISUID : 0) | (st.st_gid != head->gid ? S_ISGID : 0);

    mode &= st.st_mode | ~refused;
    /* A new directory has the set-group-ID bit of its parent, whatever the guest knew of that. */
    if (S_ISDIR(st.st_mode) && (!old->st_mode || changed_bits(change) == ALLPERMS))
        mode |= st.st_mode & S_ISGID;
    return mode == (st.st_mode & ALLPERMS) || fchmod(fd, mode) == 0 ? 0 : -errno;
}

/* Only root can give a file away. The receipt tells the sentry if it must remember the owner. */
static void give(struct spot spot, uid_t uid, gid_t gid)
{
    const int flags = AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH;
    struct stat st;

    if (fstatat(spot.dir, spot.name, &st, flags) || (st.st_uid == uid && st.st_gid == gid))
        return;
    if (fchownat(spot.dir, spot.name, uid, gid, flags) &&
        fchownat(spot.dir, spot.name, -1, gid, flags))
        return;
}

static int set_time(const struct change *change, struct spot spot)
{
    const struct change_record *head = &change->file->head;
    struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, {head->mtime_sec, head->mtime_nsec}};
    struct stat st;

    if (fstatat(spot.dir, spot.name, &st, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH) == 0 &&
        memcmp(&st.st_mtim, &times[1], sizeof *times) == 0)
        return 0;

    int failed = *spot.name ? utimensat(spot.dir, spot.name, times, AT_SYMLINK_NOFOLLOW)
                            : futimens(spot.dir, times);

    return failed ? -errno : 0;
}

int attributes_set(const struct share *share, const struct change *change, const struct stat *old,
                   struct spot spot, bool with_time)
{
    if (takes_owners(share) && (!old->st_mode || !change_has(change, KEEPS_OWNER)))
        give(spot, change->file->head.uid, change->file->head.gid);

    int error = *spot.name ? 0 : set_mode(share, change, old, spot.dir);

    return error || !with_time ? error : set_time(change, spot);
}

void attributes_inherit(struct share *share, const char *path, const struct stat *old, int fd)
{
    static char names[XATTR_LIST_MAX], value[XATTR_SIZE_MAX];
    AUTO_CLOSE int from = share_read(share, path);
    ssize_t size = from < 0 ? 0 : flistxattr(from, names, sizeof names);

    give((struct spot){fd, ""}, old->st_uid, old->st_gid);
    for (const char *name = names; name < names + MAX(size, 0); name += strlen(name) + 1) {
        ssize_t len = fgetxattr(from, name, value, sizeof value);

        if (len >= 0 && strcmp(name, "security.capability") != 0)
            fsetxattr(fd, name, value, len, 0);
    }
}
