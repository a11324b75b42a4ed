#include "helpers/commit/write/force.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <xxhash.h>

#include "base/host/message.h"
#include "helpers/commit/guard/guard.h"
#include "helpers/commit/share/fetch.h"
#include "helpers/commit/share/store.h"
#include "helpers/commit/write/conflict.h"

/* Where the host has made a file of a directory that the guest wrote in, it becomes one again. */
static void write_barriers(FILE *out, struct share *share, const struct change_set *set,
                           const struct change *change)
{
    char path[PATH_MAX];
    struct stat st;

    for (const char *slash = change->path; (slash = strchr(slash + 1, '/'));) {
        *(char *)mempcpy(path, change->path, slash - change->path) = '\0';
        if (share_stat(share, path, &st))
            return;
        if (S_ISDIR(st.st_mode) || change_set_get(set, path))
            continue;
        change_write_gone(out, path, st.st_mode & S_IFMT, STAMP_ANY);
        change_write_record(out,
                            (struct change_record){RECORD_PUT, TAKES_UMASK,
                                                   .mode = S_IFDIR | ACCESSPERMS,
                                                   .mtime_sec = st.st_mtim.tv_sec},
                            path);
        change_write_contents(out, NULL, 0);
    }
}

/* Adds the removal of all else that stands in the guest's way, for the guard to judge. */
static int add_obstacles(struct share *share, struct change_set *set)
{
    AUTO_CLOSE int fd = memfd_create("obstacles", MFD_CLOEXEC);
    FILE *out = change_write_open(fd);
    char path[PATH_MAX];

    if (!out)
        return -ENOMEM;
    changes_for_each(change, set) {
        bool is_due = change->fate == FATE_OPEN || change->fate == FATE_CONFLICT;

        if (is_due && change->file && !change->host_type && *change->path)
            write_barriers(out, share, set, change);
        if (is_due && S_ISDIR(change->host_type) && !S_ISDIR(change_new_type(change)) &&
            (change->file || change->fate == FATE_CONFLICT) && !change->destination)
            fetch_removals(out, share, memcpy(path, change->path, strlen(change->path) + 1));
    }

    int error = change_write_close(out) ?: change_set_amend(set, fd) ?: guard_judge(share, set);

    changes_for_each(change, set) {
        if (error || change->assessed || change->fate != FATE_OPEN)
            continue;
        conflict_assess(share, change);
        if (change->fate == FATE_OPEN && change_base(change) == STAMP_ANY)
            change->fate = FATE_CONFLICT;
    }
    return error;
}

static int write_undoing(FILE *out, struct share *share, const struct change *change)
{
    AUTO_BYTES char *bytes = change->file ? record_contents(change->file, CHANGE_WAS_MAX) : NULL;

    if (change->file)
        change_write_gone(out, change->path, change_new_type(change),
                          S_ISDIR(change_new_type(change))
                              ? stamp_of_directory(change->file->head.mode)
                              : STAMP_UNSEEN);
    if (bytes) {
        uint64_t size = change->file->head.size;

        change_write_record(
            out, (struct change_record){RECORD_WAS, .size = size, .base = XXH3_64bits(bytes, size)},
            change->path);
        change_write_contents(out, NULL, 0);
    }
    return fetch_file(out, share, change->path, change->path);
}

struct forcing {
    struct share *share;
    const struct change_set *set;
};

static int write_undoings(int fd, const void *context)
{
    const struct forcing *forcing = context;
    FILE *out = change_write_open(fd);
    int error = 0;

    if (!out)
        return -ENOMEM;
    changes_for_each(change, forcing->set)
        if (!error && change->fate == FATE_CONFLICT && change->host_type)
            error = write_undoing(out, forcing->share, change);
    return change_write_close(out) ?: error;
}

static int keep_hosts_side(struct share *share, const struct change_set *set)
{
    AUTO_CLOSE int fd = spool_make(UINT64_MAX, write_undoings, &(struct forcing){share, set});
    AUTO_SET struct change_set undoing = {0};
    struct kept kept;
    int error = fd < 0 ? fd : change_set_load(&undoing, fd) ?: store_remainder(&kept, share, &undoing);

    if (error)
        return error;
    if (*kept.path)
        complain(0, "what --force replaces is kept: cordon apply %s %s", shell_word(kept.path),
                 shell_word(share->path));
    store_release(&kept, true);
    return 0;
}

int force_conflicts(struct share *share, struct change_set *set)
{
    int error = add_obstacles(share, set);

    if (error)
        return error;
    if ((error = keep_hosts_side(share, set))) {
        complain_errno(error, "cannot keep what --force would replace");
        return 0;
    }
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
