#include "helpers/commit/write/conflict.h"

#include <xxhash.h>

#include "base/timer.h"
#include "helpers/commit/write/attributes.h"

#define HOST_CLOCK_TICK (10 * MILLISECOND) /* by which the time of a file may be early */

void change_fail(struct change *change, int error)
{
    bool conflict = error == -ESTALE || error == -ENOTDIR || error == -EISDIR || error == -EEXIST;

    change->fate = conflict ? FATE_CONFLICT : FATE_FAILED;
    change->error = error;
}

int change_observe(struct share *share, struct change *change, struct stat *st)
{
    int error = share_stat(share, change->path, st);

    if (error)
        *st = (struct stat){0};
    change->host_type = st->st_mode & S_IFMT;
    change->host_stamp = error ? STAMP_ABSENT : stamp_of(st);
    change->owner_differs =
        share->in_step && change->file &&
        (st->st_uid != change->file->head.uid || st->st_gid != change->file->head.gid);
    return error == -ENOENT ? 0 : error;
}

/* Has the host, at this path, the file that the guest moved here? With the same bytes, if they are
 * about to be replaced. */
static bool has_arrived(const struct change *change, const struct stat *st)
{
    if (!change->file || change_new_type(change) != (st->st_mode & S_IFMT))
        return false;

    file_stamp source = change->file->head.base, now = stamp_of(st);

    if (S_ISDIR(st->st_mode) || change_has(change, KEEPS_DATA) ||
        change->file->head.kind == RECORD_PATCH)
        return change->moved_stamp ||
               (change_is_moved(change) && change->origin->head.base == st->st_ino);
    return stamp_matches_moved(change->moved_stamp, now) ||
           (source != change_base(change) && stamp_matches_moved(source, now));
}

bool change_has_contents(struct share *share, const struct change *change, const struct stat *st)
{
    if (change_has(change, KEEPS_DATA))
        return S_ISREG(st->st_mode) && (!change_is_moved(change) || has_arrived(change, st));
    return share_has_contents(share, change, st);
}

bool change_is_moot(struct share *share, const struct change *change, const struct stat *st)
{
    if (!change->file || !st->st_mode)
        return !change->file && !st->st_mode;
    if (S_ISDIR(st->st_mode))
        return S_ISDIR(change_new_type(change)) &&
               stamp_of(st) == stamp_of_directory(change->file->head.mode);
    return (S_ISLNK(st->st_mode) ||
            !((st->st_mode ^ attributes_mode(share, change, st)) & ACCESSPERMS)) &&
           change_has_contents(share, change, st);
}

/* Is the host's file, which is no directory, what the guest started from? */
static bool is_base(struct share *share, const struct change *change, const struct stat *st)
{
    file_stamp base = change_base(change);

    if (change->was && !change->amended && S_ISREG(st->st_mode)) {
        const struct change_record *was = &change->was->head;
        struct stat now;
        AUTO_BYTES char *bytes = share_contents(share, change->path, was->size, &now);

        if (bytes)
            return (uint64_t)now.st_size == was->size && XXH3_64bits(bytes, was->size) == was->base;
    }
    return stamp_matches(base, change->host_stamp) ||
           (stamp_is_of_contents(base) && base == share_stamp_contents(share, change->path, st));
}

bool change_has_base(struct share *share, struct change *change)
{
    struct stat st;

    return change_observe(share, change, &st) == 0 && S_ISREG(st.st_mode) &&
           (change_base(change) == STAMP_ANY || is_base(share, change, &st));
}

/* A rename takes the host's edits along. */
static bool only_moves(const struct change *change)
{
    return !change->file && change->destination && change_has(change->destination, KEEPS_DATA) &&
           change->host_type == S_IFREG;
}

/*
 * On a share that is written through the later writer wins, as on Linux, though the guest's change
 * may be the later to arrive. Edits in place lose nothing, so they are never in doubt.
 */
static bool is_overtaken(struct share *share, const struct change *change, const struct stat *st)
{
    const struct change_record *head = change->file ? &change->file->head : NULL;

    /* In a home the runs take turns to change names, and so their changes arrive in order. */
    if (share->is_home)
        return change_has(change, LOST_NAME);
    if (!st->st_mode || S_ISDIR(st->st_mode) || S_ISDIR(change_new_type(change)) ||
        change->arrived || change->destination || change->vacated ||
        stamp_matches(change_base(change), change->host_stamp))
        return false;
    if (!head)
        return true;
    return (head->edits.target ? change_is_moved(change)
                               : !change_has_contents(share, change, st)) &&
           (head->mtime_sec < st->st_ctim.tv_sec ||
            (head->mtime_sec <= st->st_ctim.tv_sec + 1 &&
             timespec_to_nanos((struct timespec){head->mtime_sec, head->mtime_nsec}) <
                 timespec_to_nanos(st->st_ctim) + HOST_CLOCK_TICK));
}

static bool conflicts(struct share *share, const struct change *change, const struct stat *st)
{
    file_stamp base = change->vacated ? STAMP_ABSENT : change_base(change);
    mode_t before = change->vacated ? 0 : change_old_type(change), after = change_new_type(change);

    if (change->file && change->file->head.kind == RECORD_PATCH)
        return !share->in_step && !stamp_matches(base, change->host_stamp);
    if (change_has(change, KEEPS_DATA) && !change_is_moved(change))
        return !S_ISREG(st->st_mode);
    if (share->in_step || base == STAMP_ANY || change->arrived || only_moves(change))
        return false;
    /* A file that becomes a directory, or the reverse, is absent in between. So is one that has
     * been moved away, until its successor is written. */
    if (!st->st_mode)
        return base != STAMP_ABSENT && after && !S_ISDIR(after) && !S_ISDIR(before) &&
               !change->destination;
    if (S_ISDIR(st->st_mode) && change->file && S_ISDIR(after))
        return S_ISDIR(before) && base != change->host_stamp &&
               base != stamp_of_directory(change->file->head.mode) &&
               !change_is_moot(share, change, st);
    if (S_ISDIR(st->st_mode))
        return !S_ISDIR(before);
    return !(base != STAMP_ABSENT && is_base(share, change, st)) &&
           !(change->file && change_has_contents(share, change, st));
}

void conflict_assess(struct share *share, struct change *change)
{
    struct stat st;
    int error = change_observe(share, change, &st);

    change->assessed = true;
    change->arrived = !error && has_arrived(change, &st);
    if (change->fate == FATE_HELD) {
        if (!error && change_is_moot(share, change, &st))
            change->fate = FATE_DONE;
    } else if (error) {
        change_fail(change, error);
    } else if (S_ISFIFO(change_new_type(change))) { /* only a root's layer may have one */
        change_fail(change, -EPERM);
    } else if (!*change->path &&
               change_new_type(change) != (share->file_name ? S_IFREG : S_IFDIR)) {
        change_fail(change, -EBUSY);
    } else if (share->in_step && is_overtaken(share, change, &st)) {
        change->fate = FATE_CONFLICT;
        change->error = RECEIPT_OVERTAKEN;
    } else if (conflicts(share, change, &st)) {
        change_fail(change, -ESTALE);
    }
}
