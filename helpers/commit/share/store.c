/* A file gets its name only once it is whole, and is locked from before then until its release. */
#include "helpers/commit/share/store.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>

#include "base/host/message.h"
#include "helpers/commit/share/broker.h"

#define WORTH_KEEPING (~(1U << FATE_DONE | FATES_FINAL))

static nanos first_kept; /* by this process, which evicts none of its own */

/* Takes over `fd`. */
static int give_name(struct kept *out, int fd, size_t choice, enum kept_kind kind,
                     const char *directory)
{
    char name[NAME_MAX + 1];
    nanos now = time_real();

    first_kept = first_kept ?: now;
    kept_name(name, kind, directory, now);
    (void)snprintf(out->path, sizeof out->path, "%s/%s", kept_place(choice), name);
    flock(fd, LOCK_EX);

    int error = link_nameless(fd, AT_FDCWD, out->path);

    out->lock = fd;
    out->is_given = false;
    if (error) {
        close(fd);
        *out->path = '\0';
    }
    return error;
}

static int keep_in(struct kept *out, size_t choice, enum kept_kind kind, const char *directory,
                   spool_writer *writer, const void *context)
{
    int fd = broker_open_nameless(choice), error = fd < 0 ? fd : writer(fd, context);

    if (!error)
        return give_name(out, fd, choice, kind, directory);
    fd_close_at(&fd);
    return error;
}

struct keeping_set {
    struct share *share;
    const struct change_set *set;
};

/* Edits that the host broke off go on from the file as they left it. */
static file_stamp base_to_keep(void *share, const struct change *change)
{
    struct stat st;

    /* The rename that took the old file away is not kept, to account for its absence. */
    if (change->vacated && change->destination && change->destination->fate == FATE_DONE)
        return STAMP_ABSENT;

    bool broke_off =
        change->fate == FATE_FAILED && change->file && change->file->head.kind == RECORD_PATCH;

    return broke_off && share_stat(share, change->path, &st) == 0 ? stamp_of(&st)
                                                                  : change_base(change);
}

static int write_set(int fd, const void *context)
{
    const struct keeping_set *what = context;

    return change_set_write(what->set, WORTH_KEEPING, base_to_keep, what->share, fd)
               ?: kept_add_directory(fd, what->share->path);
}

/* Needs no more room, but holds even what is hidden, which `cordon apply` judges again. */
static int keep_spool(struct kept *out, const struct spool *spool, enum kept_kind kind,
                      const char *directory)
{
    int error = kept_add_directory(spool->fd, directory);
    int fd = error ?: fcntl(spool->fd, F_DUPFD_CLOEXEC, 0);

    return fd < 0 ? -ENOSPC : give_name(out, fd, spool->next_choice - 1, kind, directory);
}

static bool has_any_to_keep(const struct change_set *set)
{
    changes_for_each(change, set)
        if ((WORTH_KEEPING & 1U << change->fate) && change->fate != FATE_OCCUPIED &&
            change->fate != FATE_NEEDED)
            return true;
    return false;
}

int store_set(struct kept *out, enum kept_kind kind, struct share *share,
              const struct change_set *set, const struct spool *arrived)
{
    const struct keeping_set what = {share, set};
    int error = 0;

    *out->path = '\0';
    if (broker_leaves_no_trace() || !has_any_to_keep(set))
        return 0;
    for (size_t i = 0; kept_place(i) && !*out->path; i++) {
        error = keep_in(out, i, kind, share->path, write_set, &what);
        if (error && arrived && arrived->next_choice == i + 1)
            error = keep_spool(out, arrived, kind, share->path) ? error : 0;
    }
    return error;
}

int store_journal(struct kept *out, struct share *share, const struct change_set *set)
{
    return store_set(out, KEPT_UNFINISHED, share, set, NULL);
}

int store_remainder(struct kept *out, struct share *share, const struct change_set *set)
{
    return store_set(out, KEPT_UNWRITTEN, share, set, NULL);
}

int store_layer(struct kept *out, spool_writer *writer, const void *context)
{
    int error = 0;

    *out->path = '\0';
    for (size_t i = 0; kept_place(i) && !*out->path; i++)
        error = keep_in(out, i, KEPT_LAYER, "/root", writer, context);
    return error;
}

void store_release(struct kept *kept, bool keep)
{
    if (!*kept->path)
        return;
    if (!keep && kept->is_given)
        broker_remove_given();
    else if (!keep)
        unlink(kept->path);
    flock(kept->lock, LOCK_UN); /* a spool may have it open too */
    fd_close_at(&kept->lock);
    *kept->path = '\0';
    if (keep && first_kept)
        kept_evict(first_kept);
}
