#include "helpers/commit/output/layer.h"

#include "abi/helpers/import.h"
#include "helpers/commit/share/broker.h"
#include "helpers/commit/share/fetch.h"

/* A stamp that holds for a copy of the share too. One that has gone stale matches nothing. */
static file_stamp portable_base(void *share, const struct change *change)
{
    file_stamp base = change->gone->head.base;
    struct stat st;

    if (S_ISDIR(change_old_type(change)))
        return base;
    return share_stat(share, change->path, &st) == 0 && stamp_matches(base, stamp_of(&st))
               ? share_stamp_contents(share, change->path, &st)
               : STAMP_UNSEEN;
}

int layer_save(int fd, const char *path, struct share *share, struct change_set *set)
{
    const struct helper_job job = {"save", path, {"cordon-layer", share ? "pack" : "pack-root"}};
    AUTO_SPOOL struct spool input = {.fd = -1, .size = set->size};
    int unread = share ? fetch_kept_data(share, set, UINT64_MAX) : 0, error = unread ?: -ENOSPC;

    while (!unread && error && spool_next(&input))
        error = change_set_write(set, ~FATES_FINAL, share ? portable_base : NULL, share, input.fd);
    if (share)
        share_leave(share);
    if (error)
        return complain_errno(error, "cannot save %s", path);
    return broker_start(&job, input.fd, fd) ?: broker_finish();
}

int layer_of_root(int fd, struct share *share, struct change_set *set)
{
    return layer_save(fd, "the layer", NULL, set);
}

/* Another tool's whiteout stands for a whole tree, and the guard must see each file of it. */
static int spell_out_whiteouts(struct change_set *set, int fd, struct share *share)
{
    FILE *out = must_allocate(fdopen(fcntl(fd, F_DUPFD_CLOEXEC, 0), "w"));

    (void)fseek(out, -(long)(sizeof(struct change_record) + 1), SEEK_END);
    changes_for_each(change, set)
        if (change->gone && change->gone->head.base == STAMP_ANY &&
            (S_ISDIR(change_old_type(change)) || !S_ISDIR(change_new_type(change))))
            fetch_removals(out, share, change->path);
    share_leave(share);
    change_set_release(set);
    return change_write_close(out) ?: change_set_load(set, fd);
}

int layer_load(struct change_set *set, int fd, const char *path, struct share *share)
{
    AUTO_SPOOL struct spool spool = SPOOL_EMPTY;
    const struct helper_job job = {"read", path, {"cordon-layer", "unpack"}};
    int ends[2];

    if (pipe2(ends, O_CLOEXEC))
        return complain_errno(-errno, "cannot read %s", path);

    int error = broker_start(&job, fd, ends[1]);

    close(ends[1]);

    int spooled = error ?: spool_fill_all(&spool, ends[0], IMPORT_BYTES_DEFAULT);

    close(ends[0]);
    if (error || (!spooled && (error = broker_finish())))
        return error;
    error = spooled ?: change_set_load(set, spool.fd) ?: spell_out_whiteouts(set, spool.fd, share);
    return error ? complain_errno(error, "cannot read %s", path) : 0;
}
