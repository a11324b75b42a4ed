/*
 * The order of a commit:
 *
 * 1. The files of each unit are written aside. If one cannot be, the unit is given up.
 * 2. Directories are made, and what was moved is renamed.
 * 3. Files are put in place, a turn at a time. In a home, those that were changed through a mapping
 *    follow, since other runs take such a file for an index of the rest.
 * 4. Removals come last, so that a file that is copied is at all times under one of its names.
 * 5. Directories get their modes and times, once nothing more is to be made in them.
 */
#include "helpers/commit/write/commit.h"

#include "helpers/commit/write/attributes.h"
#include "helpers/commit/write/conflict.h"
#include "helpers/commit/write/moves.h"
#include "helpers/commit/write/place.h"

struct commit {
    struct share *share;
    struct change_set *set;
    struct sources sources;
};

static void assess_all(struct share *share, struct change_set *set)
{
    moves_recover(share, set);
    changes_for_each(change, set)
        if (!change->assessed && (change->fate == FATE_OPEN || change->fate == FATE_HELD))
            conflict_assess(share, change);

    /* A file that only moved cannot arrive if the host has removed it. */
    changes_for_each(change, set) {
        const struct change *source = change->source;

        if (change->fate == FATE_OPEN && change_has(change, KEEPS_DATA) &&
            change_is_moved(change) && !change->arrived &&
            (!source || (source->assessed && !source->vacated && !S_ISREG(source->host_type))))
            change_fail(change, -ESTALE);
    }
}

int commit_assess(struct share *share, struct change_set *set)
{
    assess_all(share, set);

    int error = merge_conflicts(share, set);

    assess_all(share, set);
    if (!error && share->force)
        error = force_conflicts(share, set);
    share_leave(share);
    return error;
}

static void fail(struct commit *commit, struct change *change, int error)
{
    change_fail(change, error);
    sources_spare(&commit->sources, change, FATE_NEEDED);
}

static void settle(struct commit *commit, struct change *change, int error)
{
    int unseen = change_observe(commit->share, change, &(struct stat){0});

    if ((error = error ?: unseen))
        fail(commit, change, error);
    else
        change->fate = FATE_DONE;
}

static void give_up(struct commit *commit, struct change *change)
{
    if (change->fate != FATE_OPEN)
        return;
    change->fate = FATE_TOGETHER;
    sources_spare(&commit->sources, change, FATE_NEEDED);
}

static void abandon_unit(struct commit *commit, uint32_t unit)
{
    changes_for_each(change, commit->set) {
        if (change->unit == unit) {
            change->unit = 0;
            give_up(commit, change);
        }
    }
}

/* Giving up one unit may spare a source in another. */
static void abandon_broken_units(struct commit *commit)
{
    for (bool again = true; again;) {
        again = false;
        changes_for_each(change, commit->set) {
            if (change->unit && change->fate > FATE_DONE) {
                abandon_unit(commit, change->unit);
                again = true;
            }
        }
    }
}

/*
 * The length of the longest part of its path that is a directory now, and will stay that one. None
 * that the guest made counts, so that a second try finds what the first has left.
 */
static size_t lasting_directory(struct commit *commit, const struct change *change)
{
    size_t len = 0;

    for (const char *slash = change->path; (slash = strchr(slash + 1, '/'));
         len = slash - change->path) {
        struct path_text path = path_printf("%.*s", (int)(slash - change->path), change->path);
        const struct change *above = change_set_get(commit->set, path.text);

        if (above ? !S_ISDIR(change_old_type(above)) || !S_ISDIR(above->host_type) ||
                        above->source || above->destination
                  : !S_ISDIR(share_mode(commit->share, path.text)))
            break;
    }
    return len;
}

static void stage(struct commit *commit, struct change *change)
{
    if (!S_ISREG(change_new_type(change)) || change_has(change, KEEPS_DATA) ||
        change->file->head.edits.target || change->file->linked || !*change->path)
        return;
    change->staged_in = lasting_directory(commit, change);

    int error = place_stage(commit->share, change, change->arrived ? NULL : moves_source(change));

    if (error) {
        fail(commit, change, error);
        abandon_broken_units(commit);
    }
}

/* In a home NAME-journal or NAME-wal must stay while the host has no room for the rest of NAME. */
static int outage_of_database(const struct commit *commit, const struct change *change)
{
    const char *dash = commit->share->is_home ? strrchr(change->path, '-') : NULL;

    if (!dash || (strcmp(dash, "-journal") != 0 && strcmp(dash, "-wal") != 0))
        return 0;

    struct path_text path = path_printf("%.*s", (int)(dash - change->path), change->path);
    const struct change *database = change_set_get(commit->set, path.text);

    return database && database->fate == FATE_FAILED && receipt_is_outage(database->error)
               ? database->error
               : 0;
}

static void remove_if_due(struct commit *commit, struct change *change)
{
    if (change->fate != FATE_OPEN || change->file)
        return;

    int error = outage_of_database(commit, change)
                    ?: change->host_type ? place_remove(commit->share, change)
                                         : 0;

    if (error == -ENOTEMPTY)
        change->fate = FATE_OCCUPIED;
    else if (error)
        fail(commit, change, error);
    else
        change->fate = FATE_DONE;
}

/* Removes what the host has at a path, where neither a rename nor a write could replace it. */
static int clear_way(struct commit *commit, struct change *change)
{
    bool wants_directory = S_ISDIR(change_new_type(change));

    if (!change->host_type ||
        (S_ISDIR(change->host_type) == wants_directory && !(wants_directory && change->moves)))
        return 0;
    for (struct change *at = change_set_end_of(commit->set, change); at-- > change;) {
        int error = at->fate == FATE_OPEN && at->host_type ? place_remove(commit->share, at) : 0;

        if (error && at == change)
            return error == -ENOTEMPTY ? -ESTALE : error;
    }
    return 0;
}

/* It stays its owner's to fill, until finish_directory. */
static int make_directory(struct commit *commit, const struct change *change)
{
    struct share *share = commit->share;
    const char *from = moves_source(change);
    struct spot spot;
    struct stat old;
    int error = share_enter(share, change->path, &spot);

    if (error || mkdirat(spot.dir, spot.name, record_permissions(change->file) | S_IRWXU))
        return error ?: errno == EEXIST ? 0 : -errno;
    if (from && share_stat(share, from, &old) == 0 && S_ISDIR(old.st_mode)) {
        AUTO_CLOSE int fd = share_read(share, change->path);

        attributes_inherit(share, from, &old, fd);
        fchmod(fd, (old.st_mode & ALLPERMS) | S_IRWXU);
    }
    return 0;
}

static void put_file(struct commit *commit, struct change *change)
{
    const char *from = change->arrived ? NULL : moves_source(change);

    settle(commit, change, clear_way(commit, change) ?: place_file(commit->share, change, from));
}

/* Where the host cannot rename, as across its mounts, a copy will do. */
static void lay_out(struct commit *commit, struct change *change)
{
    bool is_directory = S_ISDIR(change_new_type(change));

    change->moves = change->moves && !change->arrived;
    if (!is_directory && !change->moves)
        return;

    int error = clear_way(commit, change);
    int unmoved = !error && change->moves ? moves_bring(commit->share, commit->set, change) : 0;

    if (!error && change->moves && !unmoved)
        return;
    if (!error && !is_directory)
        put_file(commit, change);
    else if (!error && change->moves && change->source->parked)
        error = unmoved;
    else if (!error && !change->host_type)
        error = make_directory(commit, change);
    if (error)
        fail(commit, change, error);
}

/* Nothing may be made where a parked directory has yet to come, or to go back. */
static void keep_clear(struct commit *commit, struct change *top)
{
    if (top->fate <= FATE_DONE || !(top->parked || (top->moves && top->source->parked)))
        return;
    for (struct change *end = change_set_end_of(commit->set, top); top < end; top++)
        give_up(commit, top);
}

static int finish_directory(struct share *share, const struct change *change)
{
    AUTO_CLOSE int fd = share_read(share, change->path);
    struct stat st;

    share_leave(share);
    if (fd < 0 || fstat(fd, &st) || !S_ISDIR(st.st_mode))
        return fd < 0 ? fd : -ENOTDIR;
    return attributes_set(
        share, change, change->host_type ? &st : &(struct stat){0}, (struct spot){fd, ""},
        !change->host_type || (share->is_home && !change_has(change, KEEPS_MTIME)));
}

static bool is_index(const struct commit *commit, const struct change *change)
{
    return commit->share->is_home && change_has(change, HAS_STORES) &&
           S_ISREG(change_new_type(change));
}

/* None may tell of bytes that the host had no room for. */
static void put_indexes(struct commit *commit)
{
    int outage = 0;

    changes_for_each(change, commit->set)
        if (change->fate == FATE_FAILED && receipt_is_outage(change->error))
            outage = change->error;
    changes_for_each(change, commit->set) {
        if (change->fate != FATE_OPEN || !is_index(commit, change))
            continue;
        if (outage)
            fail(commit, change, outage);
        else
            put_file(commit, change);
    }
}

static void write_changes(struct commit *commit)
{
    struct change_set *set = commit->set;

    changes_for_each(change, set)
        if (change->fate == FATE_OPEN && change->unit)
            stage(commit, change);
    moves_prepare(commit->share, set, &commit->sources);
    changes_for_each(change, set) {
        if (change->fate == FATE_OPEN && change->file)
            lay_out(commit, change);
        keep_clear(commit, change);
    }
    for (unsigned turn = 0; turn < CHANGE_TURNS; turn++) {
        abandon_broken_units(commit);
        changes_for_each(change, set)
            if (change->fate == FATE_OPEN && change->file && change->turn == turn &&
                !S_ISDIR(change_new_type(change)) && !is_index(commit, change))
                put_file(commit, change);
    }
    put_indexes(commit);
    abandon_broken_units(commit);
    changes_for_each(change, set)
        place_unstage(commit->share, change);
    changes_backwards(change, set)
        remove_if_due(commit, change);
    moves_finish(commit->share, set);
    changes_backwards(change, set)
        if (change->fate == FATE_OPEN)
            settle(commit, change, finish_directory(commit->share, change));
}

void commit_write(struct share *share, struct change_set *set)
{
    struct commit commit = {share, set, sources_of(set)};

    assess_all(share, set);
    changes_for_each(change, set)
        if (change->fate > FATE_DONE && change->error != RECEIPT_OVERTAKEN)
            sources_spare(&commit.sources, change, FATE_NEEDED);
    abandon_broken_units(&commit);
    write_changes(&commit);
    share_leave(share);
    free(commit.sources.by_base);
}
