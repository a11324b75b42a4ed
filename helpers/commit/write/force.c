/* cordon apply --force: the guest's side wins each conflict, and what it replaces is kept. */
#include <xxhash.h>

#include "helpers/commit/guard/guard.h"
#include "helpers/commit/share/fetch.h"
#include "helpers/commit/share/store.h"
#include "helpers/commit/write/conflict.h"

/* Where the host has made a file of a directory that the guest wrote in, it becomes one again. */
static void write_barriers(FILE *out, struct share *share, const struct change_set *set,
                           const struct change *change)
{
    struct change_record head = {RECORD_PUT, TAKES_UMASK, .mode = S_IFDIR | ACCESSPERMS};
    struct stat st;

    for (const char *slash = change->path; (slash = strchr(slash + 1, '/'));) {
        struct path_text path = path_printf("%.*s", (int)(slash - change->path), change->path);

        if (share_stat(share, path.text, &st))
            return;
        if (S_ISDIR(st.st_mode) || change_set_get(set, path.text))
            continue;
        head.mtime_sec = st.st_mtim.tv_sec;
        change_write_gone(out, path.text, st.st_mode & S_IFMT, STAMP_ANY);
        change_write_whole(out, head, path.text, NULL);
    }
}

/* Adds the removal of all else that stands in the guest's way, for the guard to judge. */
static int add_obstacles(struct share *share, struct change_set *set)
{
    AUTO_CLOSE int fd = memfd_holding(NULL, 0);
    FILE *out = change_write_open(fd);

    changes_for_each(change, set) {
        bool is_due = change->fate == FATE_OPEN || change->fate == FATE_CONFLICT;

        if (is_due && change->file && !change->host_type && *change->path)
            write_barriers(out, share, set, change);
        if (is_due && S_ISDIR(change->host_type) && !S_ISDIR(change_new_type(change)) &&
            (change->file || change->fate == FATE_CONFLICT) && !change->destination)
            fetch_removals(out, share, change->path);
    }

    int error = change_write_close(out) ?: change_set_amend(set, fd);

    if (error)
        return error;
    guard_judge(share, set);
    changes_for_each(change, set) {
        if (change->assessed || change->fate != FATE_OPEN)
            continue;
        conflict_assess(share, change);
        if (change->fate == FATE_OPEN && change_base(change) == STAMP_ANY)
            change->fate = FATE_CONFLICT;
    }
    return 0;
}

static bool is_replaced(const struct change *change)
{
    return change->fate == FATE_CONFLICT && change->host_type;
}

static int write_undoing(FILE *out, struct share *share, const struct change *change)
{
    const struct change_record *head = change->file ? &change->file->head : NULL;
    AUTO_BYTES char *bytes = head ? record_contents(change->file, CHANGE_WAS_MAX) : NULL;

    if (head)
        change_write_gone(out, change->path, change_new_type(change),
                          S_ISDIR(head->mode) ? stamp_of_directory(head->mode) : STAMP_UNSEEN);
    if (bytes)
        change_write_whole(out,
                           (struct change_record){RECORD_WAS, .size = head->size,
                                                  .base = XXH3_64bits(bytes, head->size)},
                           change->path, NULL);
    return fetch_file(out, share, change->path, change->path);
}

static int write_undoings(int fd, struct share *share, struct change_set *set)
{
    FILE *out = change_write_open(fd);
    int error = 0;

    changes_for_each(change, set)
        if (!error && is_replaced(change))
            error = write_undoing(out, share, change);
    return change_write_close(out) ?: error;
}

static int keep_hosts_side(struct kept *out, struct share *share, struct change_set *set)
{
    changes_for_each(change, set)
        if (is_replaced(change))
            return store_with(out, KEPT_UNWRITTEN, write_undoings, share, set, NULL);
    return 0;
}

int force_conflicts(struct share *share, struct change_set *set)
{
    struct kept kept = {0};
    int error = add_obstacles(share, set);

    if (error)
        return error;
    if ((error = keep_hosts_side(&kept, share, set))) {
        complain_errno(error, "cannot keep what --force would replace");
        return 0;
    }
    store_tell(&kept, share, "what --force replaces is kept");
    store_release(&kept, true);
    changes_for_each(change, set) {
        if (change->fate != FATE_CONFLICT)
            continue;

        /* Of a file that it only moved, or gave a mode, the guest has no bytes to win with. */
        const struct change *home = change->source ?: change;
        bool is_lost = change_has(change, KEEPS_DATA) && !S_ISREG(home->host_type);

        change->fate = is_lost ? FATE_DONE : FATE_OPEN;
    }
    return 0;
}
