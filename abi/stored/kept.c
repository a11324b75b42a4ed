/*
 * There is no index to go stale: a kept file is known by its name, BASE-HASH-TIME.KIND, where BASE
 * and HASH are of the directory that it is for. Most places to look are shared with other users, so
 * a file counts only if it is regular and the caller's alone. One that is locked is in use.
 */
#include "abi/stored/kept.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/uio.h>
#include <xxhash.h>

#include "base/host/descriptor.h"
#include "base/host/message.h"
#include "base/host/procfs.h"
#include "base/host/words.h"

#define HASH_DIGITS 8
#define TIME_DIGITS 16

const struct kept_spelling kept_kinds[] = {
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

static const char *state_directory(void)
{
    const char *state = getenv("XDG_STATE_HOME"), *home = getenv("HOME");

    if (state && *state == '/')
        return word_printf("%s/cordon", state);
    return home && *home == '/' && access(home, F_OK) == 0
               ? word_printf("%s/.local/state/cordon", home)
               : "";
}

const char *kept_place(size_t choice)
{
    static const char *directories[KEPT_PLACES] = {NULL, NULL, "/var/tmp", "/tmp", "/dev/shm"};

    if (!directories[0]) {
        const char *temporary = getenv("TMPDIR");

        directories[0] = state_directory();
        directories[1] = (temporary ? realpath(temporary, NULL) : NULL) ?: "";
        for (size_t i = 2; i < ARRAY_SIZE(directories); i++)
            if (strcmp(directories[i], directories[1]) == 0)
                directories[i] = "";
    }
    return choice < ARRAY_SIZE(directories) ? directories[choice] : NULL;
}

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
                   kept_kinds[kind].suffix);
}

bool kept_is_named_for(const char *name, const char *directory)
{
    char prefix[NAME_MAX + 1];
    int len = write_prefix(prefix, directory);

    return strncmp(name, prefix, len) == 0;
}

int kept_parse_name(const char *name, struct kept_file *file)
{
    const char *suffix = strrchr(name, '.');
    long base_len = suffix ? suffix - name - (1 + HASH_DIGITS + 1 + TIME_DIGITS) : -1;
    char time[TIME_DIGITS + 1];
    int len = 0;

    if (base_len < 0 || sscanf(name + base_len, "-%*8[0-9a-f]-%16[0-9a-f]%n", time, &len) != 1 ||
        name + base_len + len != suffix)
        return -1;
    file->named = strtoll(time, NULL, 16);
    for (file->kind = 0; file->kind < ARRAY_SIZE(kept_kinds); file->kind++)
        if (strcmp(suffix, kept_kinds[file->kind].suffix) == 0)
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

int kept_open_idle(int dir, const char *name, struct stat *st)
{
    int fd = openat(dir, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);

    if (fd >= 0 && fstat(fd, st) == 0 && S_ISREG(st->st_mode) && st->st_uid == geteuid() &&
        !(st->st_mode & S_IWOTH) && flock(fd, LOCK_SH | LOCK_NB) == 0)
        return fd;
    fd_close_at(&fd);
    return -1;
}

void kept_find_in(struct kept_files *files, const char *place, const char *directory)
{
    AUTO_DIR DIR *dir = opendir(place);

    for (const struct dirent *entry; dir && (entry = readdir(dir));) {
        struct kept_file file = {0};
        struct stat st;

        if (kept_parse_name(entry->d_name, &file) < 0 ||
            (directory &&
             (file.kind != KEPT_UNFINISHED || !kept_is_named_for(entry->d_name, directory))))
            continue;

        AUTO_CLOSE int fd = kept_open_idle(dirfd(dir), entry->d_name, &st);

        if (fd < 0)
            continue;
        file.path = word_printf("%s/%s", place, entry->d_name);
        file.directory =
            directory || file.kind == KEPT_LAYER ? NULL : read_directory(fd, st.st_size);
        file.size = st.st_size;
        file.modified = timespec_to_nanos(st.st_mtim);
        files->items = array_grow(files->items, files->count, sizeof file);
        files->items[files->count++] = file;
    }
}

void kept_files_release(struct kept_files *files)
{
    for (size_t i = 0; i < files->count; i++) {
        free(files->items[i].path);
        free(files->items[i].directory);
    }
    free(files->items);
}

void kept_remind(const char *directory)
{
    AUTO_KEPT struct kept_files files = {0};

    kept_find_in(&files, kept_place(0), directory);
    for (size_t i = 0; i < files.count; i++)
        notice("a commit was cut short; to finish it: cordon apply %s %s",
               shell_word(files.items[i].path), shell_word(directory));
}
