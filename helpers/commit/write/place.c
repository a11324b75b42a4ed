#include "helpers/commit/write/place.h"

#include <sys/sendfile.h>
#include <xxhash.h>

#include "helpers/commit/write/attributes.h"

struct placing {
    struct share *share;
    struct change *change;
    const struct record *file;
    struct spot spot;
    struct stat old;  /* what is there */
    const char *from; /* see place.h */
    char temporary[32];
};

int place_check(const struct share *share, const struct change *change, struct spot spot,
                struct stat *st)
{
    if (fstatat(spot.dir, spot.name, st, AT_SYMLINK_NOFOLLOW)) {
        *st = (struct stat){0};
        return errno == ENOENT ? 0 : -errno;
    }
    return share->in_step || stamp_matches(change->host_stamp, stamp_of(st)) ? 0 : -ESTALE;
}

static int write_edits(int fd, int earlier, struct change *change)
{
    const struct change_edits *edits = &change->file->head.edits;
    uint64_t size = edits->reach == edits->cut ? 0 : edits->reach;

    if (edits->cut != EDITS_NO_CUT && ftruncate(fd, (off_t)edits->cut))
        return -errno;
    return write_pieces(fd, change->file, edits->tail, size)
               ?: append_pieces(fd, earlier, change->file, edits->tail, &change->appended);
}

static int copy_data(int from, int to, off_t size)
{
    for (off_t at = 0, end; (at = lseek(from, at, SEEK_DATA)) >= 0;) {
        if ((end = lseek(from, at, SEEK_HOLE)) < 0 || lseek(to, at, SEEK_SET) < 0)
            return -errno;
        for (ssize_t len; at < end;)
            if ((len = sendfile(to, from, &at, end - at)) <= 0)
                return len ? -errno : -ESTALE;
    }
    return errno != ENXIO || ftruncate(to, size) ? -errno : 0;
}

/* A file that is replaced or copied takes after the old one, as if that had been written to. */
static int fill(const struct placing *placing, int fd)
{
    const char *path = placing->from ?: placing->change->path;
    struct stat old = placing->old;
    bool is_known = !placing->from && !placing->change->staged; /* by place_check */

    if ((!is_known && share_stat(placing->share, path, &old)) || !S_ISREG(old.st_mode))
        old = (struct stat){0};
    else
        attributes_inherit(placing->share, path, &old, fd);
    placing->change->copied = placing->from;

    bool copies = change_has(placing->change, KEEPS_DATA);
    AUTO_CLOSE int source = !copies ? -1 : old.st_mode ? share_read(placing->share, path) : -ESTALE;
    int error = !copies      ? write_pieces(fd, placing->file, UINT64_MAX, placing->file->head.size)
                : source < 0 ? source
                             : copy_data(source, fd, old.st_size);

    return error
               ?: attributes_set(placing->share, placing->change, &old, (struct spot){fd, ""},
                                 true);
}

/* It is the same each time that the set is applied, so a second try clears up after the first. */
static const char *temporary_name(struct placing *placing)
{
    const struct change *change = placing->change;
    const struct change_record *head = &(change->sent_file ?: placing->file)->head;

    (void)snprintf(placing->temporary, sizeof placing->temporary, ".cordon-%016lx",
                   XXH3_64bits(change->path, strlen(change->path)) ^ head->mtime_sec ^
                       (uint64_t)head->mtime_nsec << 32);
    return placing->temporary;
}

static const char *clear_temporary(struct placing *placing)
{
    unlinkat(placing->spot.dir, temporary_name(placing), 0);
    return placing->temporary;
}

static int open_temporary(struct placing *placing)
{
    int fd = openat(placing->spot.dir, clear_temporary(placing),
                    O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

    return fd < 0 ? -errno : fd;
}

/* Renames the temporary into place, or after an error removes it. */
static int install(struct placing *placing, int error)
{
    struct spot spot = placing->spot;

    error = error ?: place_check(placing->share, placing->change, spot, &placing->old);
    if (!error && renameat(spot.dir, placing->temporary, spot.dir, spot.name))
        error = -errno;
    if (error)
        unlinkat(spot.dir, placing->temporary, 0);
    return error;
}

static int write_anew(struct placing *placing)
{
    /* Nobody can open it yet, so it may as well start with the mode that it is likely to keep. */
    mode_t mode = record_permissions(placing->file) | S_IRUSR | S_IWUSR;
    AUTO_CLOSE int fd = openat(placing->spot.dir, ".", O_TMPFILE | O_WRONLY | O_CLOEXEC, mode);
    bool nameless = fd >= 0; /* NFS, for one, has no such files */

    if (!nameless && (fd = open_temporary(placing)) < 0)
        return fd;

    int error = fill(placing, fd);
    int lost = share_enter(placing->share, placing->change->path, &placing->spot);
    struct spot spot = placing->spot;

    if (lost || !nameless)
        return lost ?: install(placing, error);
    if (error || (!placing->old.st_mode && link_nameless(fd, spot.dir, spot.name) == 0))
        return error;
    error = link_nameless(fd, spot.dir, temporary_name(placing));
    if (error == -EEXIST)
        error = link_nameless(fd, spot.dir, clear_temporary(placing));
    return install(placing, error);
}

static int make_symlink(struct placing *placing)
{
    struct spot temporary = {placing->spot.dir, clear_temporary(placing)};

    if (symlinkat(record_target(placing->file).text, temporary.dir, temporary.name))
        return -errno;
    return install(placing, attributes_set(placing->share, placing->change, &(struct stat){0},
                                           temporary, true));
}

/* Only ever to a file that this commit has written, and that has no name elsewhere. */
static int make_link(struct placing *placing, struct spot first)
{
    return linkat(first.dir, first.name, placing->spot.dir, clear_temporary(placing), 0)
               ? -errno
               : install(placing, 0);
}

/* A file with a second name is never changed where it lies: that name may be outside the share. */
static int open_in_place(struct placing *placing)
{
    uint64_t target = placing->file->head.edits.target ?: EDITS_ANY_FILE;
    int fd = share_read(placing->share, placing->change->path);
    struct stat *st = &placing->old;

    if (fd < 0)
        return fd == -ENOENT ? -ESTALE : fd;
    if (fstat(fd, st) == 0 && S_ISREG(st->st_mode) && st->st_nlink == 1 &&
        (target == EDITS_ANY_FILE || target == st->st_ino))
        return fd;
    close(fd);
    return -ESTALE;
}

/* The host's file has the right bytes. Is there more to do? */
static bool needs_touching_up(const struct placing *placing)
{
    const struct change *change = placing->change;
    const struct stat *old = &placing->old;

    return !change_has(change, KEEPS_MTIME) || !change_has(change, KEEPS_OWNER) ||
           (!S_ISLNK(old->st_mode) &&
            attributes_mode(placing->share, change, old) != (old->st_mode & ALLPERMS));
}

static int touch_up(struct placing *placing)
{
    AUTO_CLOSE int fd = open_in_place(placing);

    if (fd < 0)
        return fd;
    return attributes_set(placing->share, placing->change, &placing->old, (struct spot){fd, ""},
                          !change_has(placing->change, KEEPS_MTIME));
}

static bool make_empty(struct spot spot, mode_t mode)
{
    AUTO_CLOSE int fd =
        openat(spot.dir, spot.name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode | S_IRUSR);

    return fd >= 0 || errno == EEXIST;
}

static int patch(struct placing *placing)
{
    if (placing->from) /* the file that the edits are for has not come */
        return -ESTALE;

    bool is_new = !placing->old.st_mode;

    if (is_new && placing->file->head.edits.target == EDITS_ANY_FILE &&
        !make_empty(placing->spot, record_permissions(placing->file)))
        return -errno;

    AUTO_CLOSE int old = open_in_place(placing);
    mode_t mode = placing->old.st_mode & ALLPERMS, writable = (mode & ACCESSPERMS) | S_IWUSR;

    if (old < 0)
        return old;
    /* Root's writes would leave the set-ID bits on. */
    if (mode != writable && fchmod(old, writable) && (mode & (S_ISUID | S_ISGID)))
        return -errno;

    AUTO_CLOSE int fd = open(path_printf("/proc/self/fd/%d", old).text, O_WRONLY | O_CLOEXEC);
    int error =
        fd < 0 ? -errno : write_edits(fd, placing->share->again ? old : -1, placing->change);
    const struct stat *before = is_new ? &(struct stat){0} : &placing->old;
    int unowned =
        attributes_set(placing->share, placing->change, before, (struct spot){old, ""}, true);

    placing->change->arrived = true; /* as far as it goes, if there was an error */
    /* Only its owner can set a file's time, but anyone may be allowed to write to it. */
    return error ?: mode == attributes_mode(placing->share, placing->change, before) ? 0 : unowned;
}

/* Is this a new file that another writer may have made too, or may be about to? */
static bool joins(const struct placing *placing)
{
    const struct stat *old = &placing->old;

    return placing->share->in_step && placing->file->head.edits.target && !placing->change->gone &&
           (!old->st_mode || (S_ISREG(old->st_mode) && old->st_nlink == 1));
}

static bool has_contents(const struct placing *placing)
{
    if (change_has(placing->change, KEEPS_DATA))
        return !placing->from && S_ISREG(placing->old.st_mode);
    return placing->old.st_mode &&
           share_has_contents(placing->share, placing->change, &placing->old);
}

static int place_contents(struct placing *placing)
{
    if (placing->file->head.kind == RECORD_PATCH || joins(placing))
        return patch(placing);

    /* A file that gains a name must have none outside the share, which a guest could then reach. */
    bool may_stay = !placing->file->linked || placing->old.st_nlink == 1;

    if (may_stay && has_contents(placing) &&
        (!needs_touching_up(placing) || (S_ISREG(placing->old.st_mode) && touch_up(placing) == 0)))
        return 0;
    return S_ISLNK(placing->file->head.mode) ? make_symlink(placing) : write_anew(placing);
}

static struct path_text staged_path(struct placing *placing)
{
    const struct change *change = placing->change;

    return path_printf("%.*s%s%s", change->staged_in, change->path, change->staged_in ? "/" : "",
                       temporary_name(placing));
}

int place_stage(struct share *share, struct change *change, const char *from)
{
    struct placing placing = {share, change, change->file, .from = from};
    struct path_text path = staged_path(&placing);
    AUTO_CLOSE int fd = share_enter(share, path.text, &placing.spot) ?: open_temporary(&placing);

    change->staged = fd >= 0;
    return fd < 0 ? fd : fill(&placing, fd);
}

void place_unstage(struct share *share, struct change *change)
{
    struct placing placing = {share, change, change->file, .spot.dir = -1};

    if (change->staged && share_enter(share, staged_path(&placing).text, &placing.spot) == 0)
        clear_temporary(&placing);
    change->staged = false;
}

int place_file(struct share *share, struct change *change, const char *from)
{
    struct placing placing = {share, change, change->file, .from = from};
    const struct change *first = change->file->placed;
    struct path_text staged = staged_path(&placing);
    const char *ready = change->staged ? staged.text : first ? first->path : NULL;
    struct spot source = {-1, ""};
    AUTO_CLOSE int source_dir = ready ? share_hold(share, ready, &source) : -1;
    int error = share_enter(share, change->path, &placing.spot)
                    ?: place_check(share, change, placing.spot, &placing.old);

    if (error)
        return error;
    if (source_dir >= 0 && change->staged &&
        renameat(source.dir, source.name, placing.spot.dir, placing.spot.name) == 0) {
        change->staged = false;
        return 0;
    }
    /* Where the host cannot link, as across its mounts, a copy will do. */
    if (source_dir >= 0 && first && make_link(&placing, source) == 0)
        return 0;
    error = place_contents(&placing);
    if (!error)
        change->file->placed = change;
    return error;
}

int place_remove(struct share *share, struct change *change)
{
    bool is_directory = S_ISDIR(change->host_type);
    struct spot spot;
    struct stat st;
    int error = share_find(share, change->path, &spot) ?: share_enter(share, change->path, &spot);

    if (!error && !is_directory)
        error = place_check(share, change, spot, &st);
    if (!error && unlinkat(spot.dir, spot.name, is_directory ? AT_REMOVEDIR : 0))
        error = -errno;
    if (error && error != -ENOENT)
        return error;
    change->host_type = 0;
    change->host_stamp = STAMP_ABSENT;
    return 0;
}
