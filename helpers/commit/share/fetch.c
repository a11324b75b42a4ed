#include "helpers/commit/share/fetch.h"

#include "helpers/commit/share/sources.h"
#include "helpers/commit/share/spool.h"

static int write_data(FILE *out, int fd, uint64_t size)
{
    static char bytes[256 * KIB];

    for (off_t at = 0, end = 0, len; (uint64_t)at < size; at += len) {
        if (at >= end &&
            ((at = lseek(fd, at, SEEK_DATA)) < 0 || (end = lseek(fd, at, SEEK_HOLE)) < 0))
            return errno == ENXIO ? 0 : -errno;
        if ((uint64_t)at >= size)
            break;
        len = pread(fd, bytes, MIN(MIN((uint64_t)end, size) - at, sizeof bytes), at);
        if (len <= 0)
            return len ? -errno : -ESTALE;
        change_write_piece(out, (struct piece){at, len, bytes});
    }
    return 0;
}

int fetch_file(FILE *out, struct share *share, const char *from, const char *path)
{
    char target[PATH_MAX];
    struct stat st;
    int error = share_stat(share, from, &st);

    if (error)
        return error;
    if (S_ISLNK(st.st_mode) && (st.st_size = share_read_link(share, from, target)) < 0)
        return (int)st.st_size;

    AUTO_CLOSE int fd = S_ISLNK(st.st_mode) ? -1 : share_read(share, from);

    if (!S_ISLNK(st.st_mode) && (fd < 0 || fstat(fd, &st)))
        return fd < 0 ? fd : -errno;

    struct change_record head = {RECORD_PUT,
                                 .mode = st.st_mode,
                                 .uid = st.st_uid,
                                 .gid = st.st_gid,
                                 .mtime_sec = st.st_mtim.tv_sec,
                                 .mtime_nsec = st.st_mtim.tv_nsec,
                                 .size = S_ISDIR(st.st_mode) ? 0 : st.st_size};

    change_write_record(out, head, path);
    if (S_ISLNK(st.st_mode))
        change_write_piece(out, (struct piece){0, head.size, target});
    error = S_ISREG(st.st_mode) ? write_data(out, fd, st.st_size) : 0;
    change_write_piece(out, (struct piece){0});
    return error;
}

void fetch_removals(FILE *out, struct share *share, const char *top) /* NOLINT(misc-no-recursion) */
{
    AUTO_DIR DIR *dir = share_list(share, top);

    for (const struct dirent *entry; dir && (entry = readdir(dir));) {
        AUTO_BYTES char *path = word_printf("%s%s%s", top, *top ? "/" : "", entry->d_name);

        if (!path_is_clean(entry->d_name) || strlen(path) >= PATH_MAX)
            continue;
        change_write_gone(out, path, 0, STAMP_ANY);
        fetch_removals(out, share, path);
    }
}

static bool lacks_data(const struct change *change, uint64_t limit)
{
    return change_has(change, KEEPS_DATA) && !change->file->fetched &&
           change->file->head.size <= limit && !(FATES_FINAL & 1U << change->fate);
}

static int fetch_one(FILE *out, struct share *share, const struct change *change)
{
    const struct change *home = change_is_moved(change) ? change->source : change;
    struct stat st;
    int error = !home || home->fate == FATE_HIDDEN ? -ENOENT : share_stat(share, home->path, &st);

    if (error || !S_ISREG(st.st_mode))
        return error ?: -ESTALE;
    return fetch_file(out, share, home->path, change->path);
}

static int write_fetched(int fd, struct share *share, struct change_set *set, uint64_t limit)
{
    FILE *out = change_write_open(fd);

    changes_for_each(change, set)
        if (lacks_data(change, limit) && (change->error = fetch_one(out, share, change)))
            change->fate = FATE_LOST;
    share_leave(share);
    return change_write_close(out);
}

int fetch_kept_data(struct share *share, struct change_set *set, uint64_t limit)
{
    AUTO_SPOOL struct spool spool = SPOOL_EMPTY;
    int error = -ENOSPC;

    changes_for_each(change, set)
        if (lacks_data(change, limit))
            spool.size += change->file->head.size + sizeof change->file->head;
    if (!spool.size)
        return 0;
    while (error && spool_next(&spool))
        error = write_fetched(spool.fd, share, set, limit);
    if (error || (error = change_set_load_more(set, spool.fd)))
        return error;
    changes_for_each(copy, set->more) {
        struct record *file = change_set_get(set, copy->path)->file;

        file->pieces = copy->file->pieces;
        file->head.size = copy->file->head.size;
        file->fetched = true;
    }
    sources_strand(set);
    return 0;
}
