/* Puts in the set the index, refs and reflogs that the helper has made, and no other file. */
#include "base/timer.h"
#include "helpers/commit/repository/parts.h"

static void write_amendment(FILE *out, struct repository *repo, const struct advised *item)
{
    struct timespec date =
        item->head.mode ? (struct timespec){item->head.mode, 0} : nanos_to_timespec(time_real());
    struct change_record head = {RECORD_PUT, TAKES_UMASK | KEEPS_OWNER, .mode = S_IFREG | 0666};
    struct stat st;

    head.mtime_sec = date.tv_sec;
    head.mtime_nsec = date.tv_nsec;
    head.size = item->head.size;
    if (share_stat(repo->share, item->path.text, &st) == 0) {
        change_write_gone(out, item->path.text, st.st_mode & S_IFMT, stamp_of(&st));
        if (S_ISREG(st.st_mode)) {
            head.mode = st.st_mode;
            head.flags = KEEPS_OWNER;
        }
    } else if (item->change && item->change->file) {
        head.mode = S_IFREG | record_permissions(item->change->file);
    }
    if (item->head.advice != ADVICE_REMOVE)
        change_write_whole(out, head, item->path.text, item->bytes);
}

static bool may_amend(const struct repository *repo, const struct advised *item)
{
    const char *name = item->path.text + repo->len;

    return *item->path.text && (strncmp(name, RESCUE_REFS, strlen(RESCUE_REFS)) == 0 ||
                                (git_kind_in_directory(name) >= GIT_FILE_LOG &&
                                 (!item->change || item->change->fate == FATE_OPEN)));
}

int repository_amend(struct repository *repo, enum advice one, enum advice other)
{
    AUTO_CLOSE int fd = memfd_holding(NULL, 0);
    FILE *out = change_write_open(fd);

    advice_for_each(item, repo)
        if ((item.head.advice == one || item.head.advice == other) && may_amend(repo, &item))
            write_amendment(out, repo, &item);

    int error = change_write_close(out) ?: change_set_amend(repo->set, fd);

    advice_for_each(item, repo) {
        if ((item.head.advice == one || item.head.advice == other) && item.change &&
            item.change->amended) {
            item.change->unit = repo->unit;
            item.change->turn = strcmp(basename(item.change->path), "packed-refs") == 0 ? 2 : 3;
        }
    }
    return error;
}
