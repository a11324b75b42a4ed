/*
 * `cordon kept`, and eviction.
 *
 * There is no index to go stale: a kept file is known by its name, BASE-HASH-TIME.KIND, where BASE
 * and HASH are of the directory that it is for. Most places to look are shared with other users, so
 * a file counts only if it is regular and the caller's alone. One that is locked is in use.
 */
#include "helpers/commit/kept.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/uio.h>
#include <xxhash.h>

#include "base/host/message.h"
#include "base/host/procfs.h"
#include "base/host/status.h"
#include "cmd/commands.h"
#include "cmd/live/usage.h"
#include "helpers/commit/spool.h"
#include "warden/plan/options.h"

#define AGE_MAX (SECOND * 60 * 60 * 24 * 30)

#define HEX_DIGITS  "0123456789abcdef"
#define HASH_DIGITS 8
#define TIME_DIGITS 16

static const struct {
    const char *suffix, *label;
} kinds[] = {
    [KEPT_UNWRITTEN] = {".changes", "unwritten"},
    [KEPT_UNFINISHED] = {".unfinished", "cut short"},
    [KEPT_VOLUME] = {".volume", "volume"},
    [KEPT_LAYER] = {".layer", "layer"},
};

/* Ends a file, after the directory's path. No reader of a set looks past its RECORD_END. */
struct trailer {
    uint32_t path_len;
    char mark[12];
};

#define TRAILER_MARK "cordon kept\n"

/* How the names of a directory's files begin. Returns the length. */
static int write_prefix(char name[NAME_MAX + 1], const char *directory)
{
    return snprintf(name, NAME_MAX + 1, "%.64s-%0*x-", basename(directory), HASH_DIGITS,
                    (uint32_t)XXH3_64bits(directory, strlen(directory)));
}

void kept_name(char name[NAME_MAX + 1], enum kept_kind kind, const char *directory, nanos time)
{
    int len = write_prefix(name, directory);

    (void)snprintf(name + len, NAME_MAX + 1 - len, "%0*lx%s", TIME_DIGITS, time,
                   kinds[kind].suffix);
}

static bool is_named_for(const char *name, const char *directory)
{
    char prefix[NAME_MAX + 1];
    int len = write_prefix(prefix, directory);

    return strncmp(name, prefix, len) == 0;
}

/* Returns the length of BASE, or -1 if it is not such a name. */
static int parse_name(const char *name, struct kept_file *file)
{
    const char *suffix = strrchr(name, '.');
    long base_len = suffix ? suffix - name - (1 + HASH_DIGITS + 1 + TIME_DIGITS) : -1;

    if (base_len < 0 || name[base_len] != '-')
        return -1;

    const char *hash = name + base_len + 1, *time = hash + HASH_DIGITS + 1;

    if (strspn(hash, HEX_DIGITS) != HASH_DIGITS || time[-1] != '-' ||
        strspn(time, HEX_DIGITS) != TIME_DIGITS)
        return -1;
    file->named = strtoll(time, NULL, 16);
    for (file->kind = 0; file->kind < ARRAY_SIZE(kinds); file->kind++)
        if (strcmp(suffix, kinds[file->kind].suffix) == 0)
            return (int)base_len;
    return -1;
}

int kept_add_directory(int fd, const char *directory)
{
    struct trailer trailer = {strlen(directory), TRAILER_MARK};
    struct iovec parts[] = {{(void *)directory, trailer.path_len}, {&trailer, sizeof trailer}};
    off_t end = lseek(fd, 0, SEEK_END);

    errno = ENOSPC; /* what a short write means */
    return pwritev(fd, parts, 2, end) == (ssize_t)(trailer.path_len + sizeof trailer) ? 0 : -errno;
}

static char *read_directory(int fd, off_t size)
{
    struct trailer trailer;
    char path[PATH_MAX];
    off_t end = size - (off_t)sizeof trailer;

    if (pread(fd, &trailer, sizeof trailer, end) != sizeof trailer ||
        memcmp(trailer.mark, TRAILER_MARK, sizeof trailer.mark) != 0 ||
        trailer.path_len >= sizeof path ||
        pread(fd, path, trailer.path_len, end - trailer.path_len) != trailer.path_len)
        return NULL;
    return word_printf("%.*s", (int)trailer.path_len, path);
}

/* Returns it locked, or -1 if it is in use or is not the caller's. */
static int open_idle(int dir, const char *name, struct stat *st)
{
    int fd = openat(dir, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);

    if (fd >= 0 && fstat(fd, st) == 0 && S_ISREG(st->st_mode) && st->st_uid == geteuid() &&
        !(st->st_mode & S_IWOTH) && flock(fd, LOCK_SH | LOCK_NB) == 0)
        return fd;
    fd_close_at(&fd);
    return -1;
}

/* With a `directory`, only the commits to it that were cut short. */
static void find_in(struct kept_files *files, const char *place, const char *directory)
{
    AUTO_DIR DIR *dir = opendir(place);

    for (const struct dirent *entry; dir && (entry = readdir(dir));) {
        struct kept_file file = {0};
        struct stat st;

        if (parse_name(entry->d_name, &file) < 0 ||
            (directory &&
             (file.kind != KEPT_UNFINISHED || !is_named_for(entry->d_name, directory))))
            continue;

        AUTO_CLOSE int fd = open_idle(dirfd(dir), entry->d_name, &st);

        if (fd < 0)
            continue;
        file.path = word_printf("%s/%s", place, entry->d_name);
        file.directory = file.kind == KEPT_LAYER ? NULL : read_directory(fd, st.st_size);
        file.size = st.st_size;
        file.modified = timespec_to_nanos(st.st_mtim);
        files->items = array_grow(files->items, files->count, sizeof file);
        files->items[files->count++] = file;
    }
}

static int compare_ages(const void *first, const void *second)
{
    const struct kept_file *a = first, *b = second;

    return (a->modified < b->modified) - (a->modified > b->modified)
               ?: (a->named < b->named) - (a->named > b->named);
}

static struct kept_files find_all(void)
{
    struct kept_files files = {0};

    for (size_t i = 0; spool_directory(i); i++)
        find_in(&files, spool_directory(i), NULL);
    if (files.count)
        qsort(files.items, files.count, sizeof *files.items, compare_ages);
    return files;
}

struct kept_files kept_find_unfinished(const char *directory)
{
    struct kept_files files = {0};

    find_in(&files, spool_directory(0), directory);
    return files;
}

void kept_files_release(struct kept_files *files)
{
    for (size_t i = 0; i < files->count; i++) {
        free(files->items[i].path);
        free(files->items[i].directory);
    }
    free(files->items);
}

/* False if it has come into use, or cannot be removed. */
static bool remove_file(const struct kept_file *file)
{
    struct stat st;
    AUTO_CLOSE int fd = open_idle(AT_FDCWD, file->path, &st);

    return fd >= 0 && unlink(file->path) == 0;
}

/* What is left of a bound, as the files are gone through from the newest. */
struct room {
    uint64_t bytes, count;
    bool has_newest; /* which takes up none of it */
};

/* Why the file must go; or else NULL, and it takes its room. */
static const char *take_room(struct room *room, const struct kept_file *file)
{
    if (!room->has_newest) {
        room->has_newest = true;
        return NULL;
    }
    if (file->modified < time_real() - AGE_MAX)
        return "they were over 30 days old";
    if (file->size > room->bytes || !room->count)
        return "newer ones need the room";
    room->bytes -= file->size;
    room->count--;
    return NULL;
}

void kept_evict(nanos since)
{
    /* Apart, so that what nobody asked for never displaces what somebody did. */
    struct room asked = {.bytes = 2 * GIB, .count = 1000}, volumes = {.bytes = GIB, .count = 100};
    AUTO_KEPT struct kept_files files = find_all();

    for (size_t i = 0; i < files.count; i++) {
        const struct kept_file *file = &files.items[i];

        /* One that names no directory was kept with the promise that only the user removes it. */
        if (!file->directory && file->kind != KEPT_LAYER)
            continue;

        const char *why = take_room(file->kind == KEPT_VOLUME ? &volumes : &asked, file);

        if (why && file->named < since && remove_file(file))
            complain(0, "removed changes that were kept for %s, since %s",
                     file->directory ?: "a root", why);
    }
}

/* For a file that does not say: the name's hash can confirm one near the current directory. */
static const char *guess_directory(const struct kept_file *file)
{
    const char *name = basename(file->path);
    int base_len = parse_name(name, &(struct kept_file){0});
    char *above = word_printf("%s/", getcwd(NULL, 0) ?: "");

    for (char *slash; (slash = strrchr(above, '/'));) {
        *slash = '\0';

        const char *guess = word_printf("%s/%.*s", above, base_len, name);

        if (is_named_for(name, guess))
            return guess;
    }
    return NULL;
}

static void print_file(const struct kept_file *file)
{
    time_t seconds = file->modified / SECOND;
    struct tm parts = {0};
    char when[32];

    localtime_r(&seconds, &parts);
    (void)strftime(when, sizeof when, "%F %R", &parts);
    printf("%s  %6s  %-9s  ", when, show_size(file->size), kinds[file->kind].label);
    if (file->kind == KEPT_LAYER)
        printf("cordon run --layer %s\n", shell_word(file->path));
    else
        printf("cordon apply %s %s\n", shell_word(file->path),
               shell_word(file->directory ?: guess_directory(file) ?: "DIR"));
}

static int prune(const struct kept_files *files)
{
    int status = 0;

    for (size_t i = 0; i < files->count; i++) {
        const struct kept_file *file = &files->items[i];

        if (remove_file(file))
            printf("removed %s\n", shell_word(file->path));
        else if (errno != ENOENT && errno != EWOULDBLOCK)
            status = complain(STATUS_FAILED, "cannot remove %s: %s", file->path, strerror(errno));
    }
    return status;
}

int command_kept(char **words)
{
    bool prunes = words[0] && strcmp(words[0], "--prune") == 0;

    usage_check(words + prunes, 0, 0, "kept [--prune]",
                "Lists the changes that were kept and not written, newest first, each with the\n"
                "command that applies it. --prune removes them all, except any that are in use.");

    AUTO_KEPT struct kept_files files = find_all();

    if (prunes)
        return prune(&files);
    for (size_t i = 0; i < files.count; i++)
        print_file(&files.items[i]);
    return 0;
}
