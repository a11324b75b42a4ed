/* Puts in the set the index, refs and reflogs that the helper has made, and no other file. */
#include <errno.h>
#include <sys/mman.h>

#include "base/timer.h"
#include "helpers/commit/repository/parts.h"

static void write_amendment(FILE *out, struct repository *repo, const struct advised *item)
{
    const struct change *change = change_set_get(repo->set, item->path);
    struct timespec now = nanos_to_timespec(time_real());
    struct change_record head = {RECORD_PUT,
                                 TAKES_UMASK | KEEPS_OWNER,
                                 .mode = S_IFREG | 0666,
                                 .mtime_nsec = item->mode ? 0 : now.tv_nsec,
                                 .mtime_sec = item->mode ?: now.tv_sec,
                                 .size = item->len};
    struct stat st;

    if (share_stat(repo->share, item->path, &st) == 0) {
        change_write_record(
            out,
            (struct change_record){RECORD_GONE, .mode = st.st_mode & S_IFMT, .base = stamp_of(&st)},
            item->path);
        if (S_ISREG(st.st_mode)) {
            head.mode = st.st_mode;
            head.flags = KEEPS_OWNER;
        }
    } else if (change && change->file) {
        head.mode = S_IFREG | record_permissions(change->file);
    }
    if (item->advice == ADVICE_REMOVE)
        return;
    change_write_record(out, head, item->path);
    change_write_contents(out, item->bytes, item->len);
}

static bool is_rescue(const struct repository *repo, const char *path)
{
    return *path && strncmp(path + repo->len, RESCUE_REFS, strlen(RESCUE_REFS)) == 0;
}

static bool may_amend(struct repository *repo, const char *path)
{
    const struct change *change = change_set_get(repo->set, path);

    if (is_rescue(repo, path))
        return true;
    return *path && git_kind_in_directory(path + repo->len) >= GIT_FILE_LOG &&
           (!change || change->fate == FATE_OPEN);
}

int repository_amend(struct repository *repo, enum advice one, enum advice other)
{
    AUTO_CLOSE int fd = memfd_create("amendments", MFD_CLOEXEC);
    FILE *out = change_write_open(fd);

    if (!out)
        return -ENOMEM;
    advice_for_each(item, repo)
        if ((item.advice == one || item.advice == other) && may_amend(repo, item.path))
            write_amendment(out, repo, &item);

    int error = change_write_close(out) ?: change_set_amend(repo->set, fd);

    advice_for_each(item, repo) {
        struct change *change = change_set_get(repo->set, item.path);

        if ((item.advice == one || item.advice == other) && change && change->amended) {
            change->unit = repo->unit;
            change->turn = strcmp(basename(item.path), "packed-refs") == 0 ? 2 : 3;
        }
    }
    return error;
}
