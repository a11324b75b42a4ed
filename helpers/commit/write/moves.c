#include "helpers/commit/write/moves.h"

#include <xxhash.h>

#include "helpers/commit/write/conflict.h"
#include "helpers/commit/write/place.h"

/* Is a directory's change more than one of mode? */
static bool is_displaced(const struct change *change)
{
    return change->gone && (change->destination || change->source ||
                            !S_ISDIR(change_new_type(change)) || !S_ISDIR(change_old_type(change)));
}

/* In the nearest directory that stays where it is. To be freed. */
static char *parking_place(const struct change_set *set, const struct change *source)
{
    const struct change *top = source, *to = source->destination;

    for (const struct change *above = source; (above = change_set_parent_of(set, above));)
        if (is_displaced(above))
            top = above;

    /* The inode number is no seed: for short inputs, XXH3's neighbouring seeds collide. */
    return word_printf("%.*s.cordon-%016lx", (int)(basename(top->path) - top->path), top->path,
                       XXH3_64bits(to->path, strlen(to->path)) ^ to->origin->head.base);
}

const char *moves_source(const struct change *change)
{
    const struct change *source = change->source;

    if (!source || source->fate == FATE_HIDDEN)
        return NULL;
    if (source->parked)
        return source->parked;
    return source->vacated || source->arrived || (source->fate == FATE_DONE && source->file)
               ? NULL
               : source->path;
}

/* The host's file has left this path, and with it all that was below. */
static void vacate(struct change_set *set, struct change *source)
{
    for (struct change *end = change_set_end_of(set, source); source < end; source++) {
        if (source->destination && !source->vacated)
            source->destination->moved_stamp = source->host_stamp;
        source->vacated = true;
        source->host_type = 0;
        source->host_stamp = STAMP_ABSENT;
    }
}

/* Does it go along with its directory, if that is renamed? */
static bool follows_parent(const struct change_set *set, const struct change *change)
{
    const struct change *parent = change_set_parent_of(set, change);

    return parent && parent->source &&
           parent->source == change_set_parent_of(set, change->source) &&
           strcmp(basename(change->path), basename(change->source->path)) == 0;
}

static bool is_at(struct share *share, const struct change *source, const char *path)
{
    struct stat st;

    return share_stat(share, path, &st) == 0 &&
           st.st_ino == source->destination->origin->head.base &&
           (st.st_mode & S_IFMT) == change_old_type(source);
}

/* What was not to go along with a directory is removed before that is renamed. */
static void recover_removals(struct share *share, struct change_set *set, struct change *top)
{
    for (struct change *at = change_set_end_of(set, top); --at > top;)
        at->vacated |= at->gone && at->file && !at->destination && !share_mode(share, at->path);
}

void moves_recover(struct share *share, struct change_set *set)
{
    changes_for_each(source, set) {
        if (source->assessed || !source->destination || source->fate == FATE_HIDDEN)
            continue;

        AUTO_BYTES char *path = parking_place(set, source);

        if (is_at(share, source, path)) {
            vacate(set, source);
            free(source->parked);
            source->parked = TAKE(path);
        } else if (S_ISDIR(change_old_type(source)) &&
                   is_at(share, source, source->destination->path)) {
            vacate(set, source);
        } else {
            recover_removals(share, set, source);
        }
    }
}

/* Is every file that the host has in this directory one that the guest knew of? */
static bool holds_only_changes(struct share *share, const struct change_set *set, const char *path,
                               bool specials_too)
{
    AUTO_DIR DIR *dir = share_list(share, path);

    for (const struct dirent *entry; dir && (entry = readdir(dir));) {
        bool is_special = entry->d_type == DT_FIFO || entry->d_type == DT_SOCK;
        const struct change *change =
            change_set_get(set, path_printf("%s/%s", path, entry->d_name).text);

        if (path_is_clean(entry->d_name) && (specials_too || !is_special) &&
            !(change && change->gone))
            return false;
    }
    return dir;
}

/* Is its file the one that the host has at this very path? */
static bool stays_put(const struct change *change)
{
    return change->file && (!change->source || change->arrived) &&
           (change_has(change, KEEPS_DATA | KEEPS_MTIME | KEEPS_OWNER) ||
            change->file->head.kind == RECORD_PATCH);
}

/* Is all that happens at and below this path open, and all that the host has there part of it? */
static bool is_free_to_go(struct share *share, const struct change_set *set,
                          const struct change *top, bool specials_too)
{
    for (const struct change *at = top, *end = change_set_end_of(set, top); at < end; at++)
        if (at->fate != FATE_OPEN || stays_put(at) ||
            (S_ISDIR(at->host_type) && !holds_only_changes(share, set, at->path, specials_too)))
            return false;
    return true;
}

/* Has an earlier try already moved the file from here, and put the next in its place? */
static bool has_successor(struct share *share, const struct change *source)
{
    struct stat st;

    return source->arrived || (source->file && share_stat(share, source->path, &st) == 0 &&
                               st.st_ino != source->destination->origin->head.base &&
                               S_ISREG(st.st_mode) && share_has_contents(share, source, &st));
}

static bool can_move(struct share *share, const struct change_set *set, const struct change *change)
{
    const struct change *source = change->source;

    if (change->fate != FATE_OPEN || !source || change->arrived || source->fate == FATE_HIDDEN)
        return false;
    if (source->vacated)
        return true;
    if (source->fate != FATE_OPEN || source->host_type != change_new_type(change) ||
        has_successor(share, source))
        return false;
    /* The host's edits must stay on disk until the merged file replaces them. */
    if (source->merged && !change_has(change, KEEPS_DATA))
        return false;
    /* To rename a file to another of its own names would leave both. */
    if (!S_ISDIR(source->host_type))
        return source->host_stamp != change->host_stamp || change_has(change, KEEPS_DATA);
    if (follows_parent(set, change) && change_set_parent_of(set, change)->moves)
        return true;
    /* What the guest could not see goes along, but is not removed. */
    return is_free_to_go(share, set, source, false) && is_free_to_go(share, set, change, true);
}

static int rename_on_host(struct share *share, const char *from, const char *to, unsigned flags)
{
    struct spot old, new;
    struct stat st;
    AUTO_CLOSE int dir = share_hold(share, from, &old);
    int error = dir < 0 ? dir : share_enter(share, to, &new);

    if (error || fstat(dir, &st))
        return error ?: -errno;

    /* As share_enter does for the other directory. */
    bool opened =
        !(st.st_mode & S_IWUSR) && !fchmodat(dir, ".", (st.st_mode & ALLPERMS) | S_IWUSR, 0);

    error = renameat2(dir, old.name, new.dir, new.name, flags) ? -errno : 0;
    if (error == -EINVAL && flags) /* NFS, for one */
        error = renameat(dir, old.name, new.dir, new.name) ? -errno : 0;
    if (opened && fchmodat(dir, ".", st.st_mode & ALLPERMS, 0))
        error = error ?: -errno;
    share_leave(share);
    return error;
}

/* Is its directory renamed, with it inside? */
static bool is_carried(const struct change_set *set, const struct change *source)
{
    const struct change *to = source->destination;

    return to && to->moves && follows_parent(set, to) && change_set_parent_of(set, to)->moves;
}

/* Is its path, or one above, needed for something else before the rename would come? */
static bool is_in_the_way(const struct change_set *set, const struct change *source)
{
    for (const struct change *above = source; (above = change_set_parent_of(set, above));)
        if (is_displaced(above) &&
            (above->file || (above->destination && above->destination->moves)))
            return true;
    return source->file;
}

/* Removes from a directory that is about to be renamed what is not to go along. */
static int remove_the_rest(struct share *share, struct change_set *set, const struct change *top)
{
    for (struct change *at = change_set_end_of(set, top); --at > top;) {
        int error = !at->host_type || is_carried(set, at) ? 0
                    : at->fate == FATE_OPEN               ? place_remove(share, at)
                                                          : -ESTALE;

        if (error)
            return error;
    }
    return 0;
}

static int park(struct share *share, struct change_set *set, struct change *source)
{
    AUTO_BYTES char *path = parking_place(set, source);
    int error = rename_on_host(share, source->path, path, RENAME_NOREPLACE);

    if (!error) {
        vacate(set, source);
        source->parked = TAKE(path);
    }
    return error;
}

/* Where one name of a file is to replace another, it seems to have arrived before that has left. */
static void await_sources(const struct change *change)
{
    for (struct change *source;
         change->fate == FATE_OPEN && !change->arrived && (source = change->source) &&
         source->arrived && !source->vacated && source->source &&
         source->origin->head.base == change->origin->head.base;
         change = source)
        source->arrived = false;
}

void moves_prepare(struct share *share, struct change_set *set, struct sources *sources)
{
    changes_for_each(change, set)
        await_sources(change);
    changes_for_each(change, set)
        change->moves = can_move(share, set, change);

    /* What is inside a directory leaves it before it goes. */
    changes_backwards(source, set) {
        struct change *change = source->destination;

        if (!change || !change->moves || source->vacated || is_carried(set, source))
            continue;

        int error = change->fate == FATE_OPEN && source->fate == FATE_OPEN
                        ? remove_the_rest(share, set, source)
                        : -ESTALE;

        if (!error && is_in_the_way(set, source))
            error = park(share, set, source);
        for (const struct change *end = change_set_end_of(set, change); error && change < end;
             change++) {
            if (change->fate == FATE_OPEN && change->file) {
                change_fail(change, error);
                sources_spare(sources, change, FATE_NEEDED);
            }
        }
    }
}

int moves_bring(struct share *share, struct change_set *set, struct change *change)
{
    const char *from = moves_source(change);
    struct spot spot;
    struct stat st;
    int error = from ? share_enter(share, change->path, &spot) : -ESTALE;

    error = error ?: place_check(share, change, spot, &st);
    error = error ?: rename_on_host(share, from, change->path, st.st_mode ? 0 : RENAME_NOREPLACE);
    if (error)
        return error;
    if (!change->source->parked)
        vacate(set, change->source);
    free(TAKE(change->source->parked));

    /* What was at and below this path is gone, and what came along is there instead. */
    for (const struct change *end = change_set_end_of(set, change); change < end; change++) {
        change->vacated = true;
        if (change->fate == FATE_OPEN)
            conflict_assess(share, change);
    }
    return 0;
}

void moves_finish(struct share *share, struct change_set *set)
{
    struct spot spot;

    changes_for_each(source, set) {
        if (!source->parked || !source->destination)
            continue;

        bool is_spent = source->destination->fate == FATE_DONE && !S_ISDIR(change_old_type(source));

        if (is_spent
                ? !share_enter(share, source->parked, &spot) && !unlinkat(spot.dir, spot.name, 0)
                : !rename_on_host(share, source->parked, source->path, RENAME_NOREPLACE))
            free(TAKE(source->parked));
        /* The set must still name it, for the next try to find it. */
        if (source->destination->fate != FATE_DONE && source->fate == FATE_DONE)
            source->fate = FATE_NEEDED;
    }
}
