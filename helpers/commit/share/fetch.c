#include "helpers/commit/share/fetch.h"

#include <dirent.h>
#include <errno.h>
#include <string.h>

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
    change_write_record(out,
                        (struct change_record){RECORD_PUT, .mode = st.st_mode, .uid = st.st_uid,
                                               .gid = st.st_gid, .mtime_sec = st.st_mtim.tv_sec,
                                               .mtime_nsec = st.st_mtim.tv_nsec,
                                               .size = S_ISDIR(st.st_mode) ? 0 : st.st_size},
                        path);
    error = S_ISREG(st.st_mode) ? write_data(out, fd, st.st_size) : 0;
    change_write_contents(out, target, S_ISLNK(st.st_mode) ? st.st_size : 0);
    return error;
}

void fetch_removals(FILE *out, struct share *share, char *path) /* NOLINT(misc-no-recursion) */
{
    size_t len = strlen(path);
    int fd = share_read(share, path);
    DIR *dir = fd < 0 ? NULL : fdopendir(fd);

    for (const struct dirent *entry; dir && (entry = readdir(dir)); path[len] = '\0') {
        if (!path_is_clean(entry->d_name) ||
            snprintf(path + len, PATH_MAX - len, "%s%s", len ? "/" : "", entry->d_name) >=
                (int)(PATH_MAX - len))
            continue;
        change_write_record(out, (struct change_record){RECORD_GONE, .base = STAMP_ANY}, path);
        fetch_removals(out, share, path);
    }
    if (dir)
        closedir(dir);
    else
        fd_close_at(&fd);
}

struct fetching {
    struct share *share;
    struct change_set *set;
    uint64_t limit;
    bool (*wanted)(const struct change *change);
};

static bool lacks_data(const struct fetching *fetching, const struct change *change)
{
    return change_has(change, KEEPS_DATA) && !change->file->fetched &&
           change->file->head.size <= fetching->limit && !(FATES_FINAL & 1U << change->fate) &&
           (!fetching->wanted || fetching->wanted(change));
}

static void fetch_one(FILE *out, struct share *share, struct change *change)
{
    bool moved = change->origin && change->origin->head.size;
    const struct change *home = moved ? change->source : change;
    struct stat st;
    int error = !home || home->fate == FATE_HIDDEN ? -ENOENT : share_stat(share, home->path, &st);

    error = error
                ?: S_ISREG(st.st_mode) ? fetch_file(out, share, home->path, change->path)
                                       : -ESTALE;
    if (error) {
        change->fate = FATE_LOST;
        change->error = error;
    }
}

static int write_fetched(int fd, const void *context)
{
    const struct fetching *fetching = context;
    FILE *out = change_write_open(fd);

    if (!out)
        return -ENOMEM;
    changes_for_each(change, fetching->set)
        if (lacks_data(fetching, change))
            fetch_one(out, fetching->share, change);
    share_leave(fetching->share);
    return change_write_close(out);
}

int fetch_kept_data(struct share *share, struct change_set *set, uint64_t limit,
                    bool (*wanted)(const struct change *change))
{
    struct fetching fetching = {share, set, limit, wanted};
    struct change_set *fetched;
    uint64_t size = 0;

    changes_for_each(change, set)
        if (lacks_data(&fetching, change))
            size += change->file->head.size + sizeof change->file->head;
    if (!size)
        return 0;

    AUTO_CLOSE int fd = spool_make(size, write_fetched, &fetching);
    int error = fd < 0 ? fd : change_set_load_more(set, fd, &fetched);

    if (error)
        return error;
    changes_for_each(copy, fetched) {
        struct record *file = change_set_get(set, copy->path)->file;

        file->pieces = copy->file->pieces;
        file->head.size = copy->file->head.size;
        file->fetched = true;
    }
    return sources_strand(set);
}
