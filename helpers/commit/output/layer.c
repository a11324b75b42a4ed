#include "helpers/commit/output/layer.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "abi/helpers/import.h"
#include "base/host/message.h"
#include "helpers/commit/share/broker.h"
#include "helpers/commit/share/fetch.h"

#define HELPER "cordon-layer"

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

struct packing {
    struct share *share;
    const struct change_set *set;
};

static int write_portable_set(int fd, const void *context)
{
    const struct packing *what = context;

    return change_set_write(what->set, ~FATES_FINAL, what->share ? portable_base : NULL,
                            what->share, fd);
}

static int pack(const char *path, struct share *share, const struct change_set *set, int output)
{
    AUTO_CLOSE int input = spool_make(set->size, write_portable_set, &(struct packing){share, set});
    const char *const args[] = {HELPER, share ? "pack" : "pack-root", NULL};

    if (share)
        share_leave(share);
    if (input < 0)
        return complain_errno(input, "cannot save %s", path);
    return broker_start_helper(args, input, output) ?: broker_finish_helper("save", path);
}

int layer_save(int fd, const char *path, struct share *share, struct change_set *set)
{
    int unread = share ? fetch_kept_data(share, set, UINT64_MAX, NULL) : 0;

    return unread ? complain_errno(unread, "cannot save %s", path) : pack(path, share, set, fd);
}

static int write_root_layer(int fd, const void *set)
{
    return pack("the layer", NULL, set, fd);
}

int layer_keep(struct kept *out, const struct change_set *set)
{
    return store_layer(out, write_root_layer, set);
}

/* Another tool's whiteout stands for a whole tree, and the guard must see each file of it. */
static int spell_out_whiteouts(struct change_set *set, int fd, struct share *share)
{
    FILE *out = fdopen(fcntl(fd, F_DUPFD_CLOEXEC, 0), "w");
    char path[PATH_MAX];

    if (!out)
        return -errno;
    (void)fseek(out, -(long)(sizeof(struct change_record) + 1), SEEK_END);
    changes_for_each(change, set)
        if (change->gone && change->gone->head.base == STAMP_ANY &&
            (S_ISDIR(change_old_type(change)) || !S_ISDIR(change_new_type(change))))
            fetch_removals(out, share, memcpy(path, change->path, strlen(change->path) + 1));
    change_write_end(out);
    share_leave(share);
    change_set_release(set);
    return fclose(out) ? -errno : change_set_load(set, fd);
}

int layer_load(struct change_set *set, int fd, const char *path, struct share *share)
{
    AUTO_SPOOL struct spool spool = SPOOL_EMPTY;
    const char *const args[] = {HELPER, "unpack", NULL};
    int ends[2];

    if (pipe2(ends, O_CLOEXEC))
        return complain_errno(-errno, "cannot read %s", path);

    int error = broker_start_helper(args, fd, ends[1]);

    close(ends[1]);

    int spooled = error ?: spool_fill_all(&spool, ends[0], IMPORT_BYTES_DEFAULT);

    close(ends[0]);
    if (error || (!spooled && (error = broker_finish_helper("read", path))))
        return error;
    error = spooled ?: change_set_load(set, spool.fd) ?: spell_out_whiteouts(set, spool.fd, share);
    return error ? complain_errno(error, "cannot read %s", path) : 0;
}
