/* A file gets its name only once it is whole, and is locked from before then until its release. */
#include "helpers/commit/share/store.h"

#include <sys/file.h>

#include "helpers/commit/share/broker.h"

#define WORTH_KEEPING (~(1U << FATE_DONE | FATES_FINAL))

static nanos first_kept; /* by this process, which evicts none of its own */

static int give_name(struct kept *out, int fd, size_t choice, enum kept_kind kind,
                     const char *directory)
{
    char name[NAME_MAX + 1];
    nanos now = time_real();

    first_kept = first_kept ?: now;
    kept_name(name, kind, directory, now);
    (void)snprintf(out->path, sizeof out->path, "%s/%s", kept_place(choice), name);
    flock(fd, LOCK_EX);
    out->is_given = false;

    int error = kind == KEPT_LAYER ? 0 : kept_add_directory(fd, directory);

    out->lock = error ? -1 : fcntl(fd, F_DUPFD_CLOEXEC, 0);
    error = error ?: out->lock < 0 ? -errno : link_nameless(fd, AT_FDCWD, out->path);
    if (error) {
        fd_close_at(&out->lock);
        *out->path = '\0';
    }
    return error;
}

int store_with(struct kept *out, enum kept_kind kind, store_writer *writer, struct share *share,
               struct change_set *set, const struct spool *arrived)
{
    const char *directory = share ? share->path : "/root";
    int error = broker_leaves_no_trace() ? 0 : -ENOSPC;

    *out->path = '\0';
    for (size_t i = 0; error && kept_place(i); i++) {
        AUTO_CLOSE int fd = broker_open_nameless(i);

        error = fd < 0 ? fd : writer ? writer(fd, share, set) : spool_copy(fd, arrived);
        error = error ?: give_name(out, fd, i, kind, directory);
        /* It holds even what is hidden, which `cordon apply` judges again. */
        if (error && arrived && arrived->next_choice == i + 1)
            error = give_name(out, arrived->fd, i, kind, directory) ? error : 0;
    }
    return error;
}

/* Edits that the host broke off go on from the file as they left it. */
static file_stamp base_to_keep(void *share, const struct change *change)
{
    /* The rename that took the old file away is not kept, to account for its absence. */
    if (change->vacated && change->destination && change->destination->fate == FATE_DONE)
        return STAMP_ABSENT;
    return change->fate == FATE_FAILED && change->file && change->file->head.kind == RECORD_PATCH
               ? change->host_stamp
               : change_base(change);
}

static int write_set(int fd, struct share *share, struct change_set *set)
{
    return change_set_write(set, WORTH_KEEPING, base_to_keep, share, fd);
}

int store_set(struct kept *out, enum kept_kind kind, struct share *share, struct change_set *set,
              const struct spool *arrived)
{
    *out->path = '\0';
    changes_for_each(change, set)
        if ((WORTH_KEEPING & 1U << change->fate) && change->fate != FATE_OCCUPIED &&
            change->fate != FATE_NEEDED)
            return store_with(out, kind, write_set, share, set, arrived);
    return 0;
}

void store_tell(const struct kept *kept, const struct share *share, const char *what)
{
    if (*kept->path)
        complain(0, "%s: cordon apply %s %s", what, shell_word(kept->path),
                 shell_word(share->path));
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
