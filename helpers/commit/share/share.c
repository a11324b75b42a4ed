#include "helpers/commit/share/share.h"

#include <linux/openat2.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <xxhash.h>

#include "abi/helpers/commit.h"
#include "base/host/file_identity.h"

#define CHUNK_BYTES  (64 * KIB)
#define OPEN_TO_READ (O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC)

static const char zeroes[CHUNK_BYTES];

struct words words_in(struct fields fields, const char *key)
{
    struct words words = {0};

    fields_for_each(word, fields, key)
        words_add(&words, word);
    return words;
}

static struct globs globs_in(struct fields fields, const char *key)
{
    struct words words = words_in(fields, key);

    return (struct globs){words.items, words.count};
}

void share_take_options(struct share *share, struct fields options)
{
    share->secrets = (struct secrets){globs_in(options, "hide"), globs_in(options, "show")};
    share->release = globs_in(options, "release");
    share->own_files = words_in(options, "own");
    share->shared_paths = words_in(options, "shared");
}

void share_adopt(struct share *share, int root, bool is_file)
{
    share->root = root;
    share->root_len = share->path[1] ? strlen(share->path) : 0;
    share->file_name = is_file ? basename(share->path) : NULL;
    share->dir = -1;
    umask(share->umask = umask(0));
}

int share_open(struct share *share)
{
    bool is_file;
    int root = open_share_root(share->path, &is_file);

    share_adopt(share, root, is_file);
    return MIN(root, 0);
}

static int open_directory(int from, const char *path)
{
    struct open_how how = {
        .flags = O_PATH | O_DIRECTORY | O_CLOEXEC,
        .resolve = RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS,
    };
    int fd = (int)syscall(SYS_openat2, from, *path ? path : ".", &how, sizeof how);

    if (fd < 0)
        return errno == ELOOP ? -ENOTDIR : -errno;
    if (!is_kernel_file(fd))
        return fd;
    close(fd);
    return -EPERM;
}

static int make_directories(int root, const char *path)
{
    char copy[PATH_MAX], *rest = memcpy(copy, path, strlen(path) + 1);
    int dir = open_directory(root, "");

    for (const char *name; dir >= 0 && (name = strsep(&rest, "/"));) {
        AUTO_CLOSE int parent = dir;

        dir = mkdirat(parent, name, ACCESSPERMS) && errno != EEXIST ? -errno
                                                                    : open_directory(parent, name);
    }
    return dir;
}

void share_leave(struct share *share)
{
    if (share->dir < 0)
        return;
    if (share->dir_mode && fchmodat(share->dir, ".", share->dir_mode & ALLPERMS, 0))
        complain_errno(-errno, "cannot make %s/%s read-only again", share->path, share->dir_path);
    close(share->dir);
    share->dir = -1;
    share->dir_mode = 0;
    share->is_entered = false;
}

static int locate(struct share *share, const char *path, bool make, struct spot *out)
{
    const char *slash = strrchr(path, '/');
    size_t len = slash ? (size_t)(slash - path) : 0;

    if (share->file_name && *path)
        return -ENOTDIR;
    if (len >= sizeof share->dir_path)
        return -ENAMETOOLONG;
    if (share->dir < 0 || strncmp(share->dir_path, path, len) != 0 ||
        strlen(share->dir_path) != len) {
        share_leave(share);
        *(char *)mempcpy(share->dir_path, path, len) = '\0';

        int dir = open_directory(share->root, share->dir_path);

        if (dir == -ENOENT && make)
            dir = make_directories(share->root, share->dir_path);
        if (dir < 0)
            return dir;
        share->dir = dir;
    }
    *out = (struct spot){share->dir, share->file_name ?: slash ? slash + 1 : *path ? path : "."};
    return 0;
}

int share_find(struct share *share, const char *path, struct spot *out)
{
    int error = locate(share, path, false, out);

    return error == -ENOTDIR ? -ENOENT : error;
}

int share_hold(struct share *share, const char *path, struct spot *out)
{
    int error = share_find(share, path, out);

    return error ?: (out->dir = fcntl(out->dir, F_DUPFD_CLOEXEC, 0)) < 0 ? -errno : out->dir;
}

int share_enter(struct share *share, const char *path, struct spot *out)
{
    struct stat st;
    int error = locate(share, path, true, out);

    if (error || share->file_name || share->is_entered)
        return error;
    share->is_entered = true;
    if (fstat(share->dir, &st) == 0 && !(st.st_mode & S_IWUSR) &&
        fchmodat(share->dir, ".", (st.st_mode & ALLPERMS) | S_IWUSR, 0) == 0)
        share->dir_mode = st.st_mode;
    return 0;
}

int share_stat(struct share *share, const char *path, struct stat *st)
{
    struct spot spot;
    int error = share_find(share, path, &spot);

    return error ?: fstatat(spot.dir, spot.name, st, AT_SYMLINK_NOFOLLOW) ? -errno : 0;
}

mode_t share_mode(struct share *share, const char *path)
{
    struct stat st;

    return share_stat(share, path, &st) ? 0 : st.st_mode;
}

int share_read(struct share *share, const char *path)
{
    struct spot spot;
    struct stat st;
    int error = share_stat(share, path, &st) ?: share_find(share, path, &spot);

    if (error || (!S_ISREG(st.st_mode) && !S_ISDIR(st.st_mode)))
        return error ?: -EINVAL;

    int fd = openat(spot.dir, spot.name, OPEN_TO_READ);

    return fd < 0 ? -errno : fd;
}

DIR *share_list(struct share *share, const char *path)
{
    int fd = share_read(share, path);
    DIR *dir = fd < 0 ? NULL : fdopendir(fd);

    if (!dir)
        fd_close_at(&fd);
    return dir;
}

char *share_contents(struct share *share, const char *path, uint64_t limit, struct stat *st)
{
    AUTO_CLOSE int fd = share_read(share, path);

    if (fd < 0 || fstat(fd, st) || !S_ISREG(st->st_mode) || (uint64_t)st->st_size > limit)
        return NULL;

    char *bytes = calloc(1, st->st_size + 1);

    if (bytes && pread(fd, bytes, st->st_size + 1, 0) == st->st_size)
        return bytes;
    free(bytes);
    return NULL;
}

struct path_text share_whole_path(const struct share *share, const char *path)
{
    return path_printf("%.*s%s%s", (int)share->root_len, share->path, *path ? "/" : "", path);
}

const char *path_in_share(const struct share *share, const char *path)
{
    size_t len = share->root_len;

    return len && !path_is_within(path, share->path) ? NULL : path + len + (path[len] == '/');
}

struct shared_path share_part(const struct share *share, const char *whole, size_t len)
{
    return (struct shared_path){whole, len, share->root_len, share->guest_path};
}

long share_read_link(struct share *share, const char *path, char target[PATH_MAX])
{
    struct spot spot;
    long len = share_find(share, path, &spot);

    if (!len && (len = readlinkat(spot.dir, spot.name, target, PATH_MAX - 1)) < 0)
        len = -errno;
    target[MAX(len, 0)] = '\0';
    return len;
}

/* The next offset that is not in a hole, or `end`. */
static uint64_t skip_hole(int fd, uint64_t at, uint64_t end)
{
    off_t data = lseek(fd, (off_t)at, SEEK_DATA);

    return data >= 0 ? MIN((uint64_t)data, end) : errno == ENXIO ? end : at;
}

/* NULL stands for zeroes. */
static bool range_is(int fd, uint64_t start, uint64_t end, const char *bytes)
{
    char chunk[CHUNK_BYTES];

    for (uint64_t at = start, len; at < end && (bytes || (at = skip_hole(fd, at, end)) < end);
         at += len) {
        len = MIN(end - at, sizeof chunk);
        if (pread(fd, chunk, len, (off_t)at) != (ssize_t)len ||
            memcmp(chunk, bytes ? bytes + (at - start) : zeroes, len) != 0)
            return false;
    }
    return true;
}

bool share_has_contents(struct share *share, const struct change *change, const struct stat *st)
{
    const struct record *file = change->file;
    char theirs[PATH_MAX];
    struct piece piece = {0};
    uint64_t at = 0;

    if (change_new_type(change) != (st->st_mode & S_IFMT) || file->head.kind != RECORD_PUT ||
        file->head.size != (uint64_t)st->st_size ||
        (change_has(change, KEEPS_DATA) && !file->fetched))
        return false;
    if (S_ISLNK(st->st_mode))
        return share_read_link(share, change->path, theirs) == st->st_size &&
               strcmp(record_target(file).text, theirs) == 0;

    AUTO_CLOSE int fd = share_read(share, change->path);

    for (; fd >= 0 && record_next_piece(file, &piece); at = piece.offset + piece.len)
        if (!range_is(fd, at, piece.offset, NULL) ||
            !range_is(fd, piece.offset, piece.offset + piece.len, piece.bytes))
            return false;
    return fd >= 0 && range_is(fd, at, file->head.size, NULL);
}

/* Each chunk that is not all zeroes, seeded with the hash so far and its offset. */
file_stamp share_stamp_contents(struct share *share, const char *path, const struct stat *st)
{
    char chunk[CHUNK_BYTES];
    uint64_t size = st->st_size, hash = size ^ (uint64_t)(st->st_mode & S_IFMT) << 40;

    if (S_ISLNK(st->st_mode)) {
        long len = share_read_link(share, path, chunk);

        return len < 0 ? STAMP_UNSEEN : stamp_of_contents(XXH3_64bits_withSeed(chunk, len, hash));
    }

    AUTO_CLOSE int fd = S_ISREG(st->st_mode) ? share_read(share, path) : -1;

    for (uint64_t at = 0; fd >= 0 && (at = skip_hole(fd, at, size)) < size; at += sizeof chunk) {
        at = align_down(at, sizeof chunk);

        ssize_t len = pread(fd, chunk, sizeof chunk, (off_t)at);

        if (len < 0)
            return STAMP_UNSEEN;
        if (memcmp(chunk, zeroes, len) != 0)
            hash = XXH3_64bits_withSeed(chunk, len, hash + at);
    }
    return fd < 0 ? STAMP_UNSEEN : stamp_of_contents(hash);
}

int share_sync(struct share *share, const char *path)
{
    char rest[PATH_MAX];

    if (!path)
        return syncfs(share->root) ? -errno : 0;
    if (strlen(path) >= sizeof rest || !path_is_clean(path))
        return -EINVAL;

    /* The file's name is as new as its bytes if it was replaced, and so may its directory's be. */
    for (char *end = stpcpy(rest, path);; *(end = strrchr(rest, '/') ?: rest) = '\0') {
        AUTO_CLOSE int fd = share_read(share, rest);

        if (fd == -EACCES)
            return syncfs(share->root) ? -errno : 0;
        if (fd >= 0 && fsync(fd))
            return -errno;
        if (end == rest)
            return 0;
    }
}

static int write_piece(int fd, struct piece piece, int flags, uint64_t *done)
{
    for (uint64_t at = 0; at < piece.len;) {
        struct iovec rest = {(char *)piece.bytes + at, piece.len - at};
        ssize_t len = pwritev2(fd, &rest, 1, (off_t)(piece.offset + at), flags);

        if (len < 0)
            return -errno;
        at += len;
        *done += len;
    }
    return 0;
}

/* A reader that finds a new header then finds all that it tells of, even if this is cut short. */
static int write_backwards(int fd, const struct record *file, uint64_t end)
{
    struct piece *pieces = NULL;
    size_t count = 0;
    int error = 0;

    for (struct piece piece = {0}; record_next_piece(file, &piece) && piece.offset < end;) {
        pieces = array_grow(pieces, count, sizeof *pieces);
        pieces[count++] = piece;
    }
    while (!error && count)
        error = write_piece(fd, pieces[--count], 0, &(uint64_t){0});
    free(pieces);
    return error;
}

/* Of the pieces that start before `end`, the bytes from `low` up to `high`. */
static int write_between(int fd, const struct record *file, uint64_t end, uint64_t low,
                         uint64_t high)
{
    int error = 0;

    for (struct piece piece = {0};
         !error && record_next_piece(file, &piece) && piece.offset < end;) {
        struct piece part = {.offset = MAX(piece.offset, low)};
        uint64_t stop = MIN(piece.offset + piece.len, high);

        if (part.offset >= stop)
            continue;
        part.bytes = piece.bytes + (part.offset - piece.offset);
        part.len = stop - part.offset;
        error = write_piece(fd, part, 0, &(uint64_t){0});
    }
    return error;
}

/* The file grows first, so that a full disk leaves its old bytes as they were. */
static int write_forwards(int fd, const struct record *file, uint64_t end)
{
    off_t size = lseek(fd, 0, SEEK_END);

    if (size < 0)
        return -errno;
    return write_between(fd, file, end, size, UINT64_MAX) ?: write_between(fd, file, end, 0, size);
}

int write_pieces(int fd, const struct record *file, uint64_t end, uint64_t size)
{
    int error = (file->head.flags & HAS_STORES ? write_backwards : write_forwards)(fd, file, end);

    return error ?: lseek(fd, 0, SEEK_END) < (off_t)size && ftruncate(fd, (off_t)size) ? -errno : 0;
}

int append_pieces(int fd, int earlier, const struct record *file, uint64_t start, uint64_t *done)
{
    off_t size = earlier < 0 ? 0 : lseek(earlier, 0, SEEK_END);
    int error = 0;

    for (struct piece piece = {0}; !error && record_next_piece(file, &piece);) {
        if (piece.offset < start)
            continue;

        uint64_t had = MIN((uint64_t)MAX(size - (off_t)piece.offset, 0), piece.len);

        if (had && !range_is(earlier, piece.offset, piece.offset + had, piece.bytes))
            had = size = 0;
        *done += had;
        error = write_piece(fd, (struct piece){.len = piece.len - had, .bytes = piece.bytes + had},
                            RWF_APPEND, done);
    }
    return error;
}

int link_nameless(int fd, int dir, const char *name)
{
    struct path_text path = path_printf("/proc/self/fd/%d", fd);

    return linkat(AT_FDCWD, path.text, dir, name, AT_SYMLINK_FOLLOW) ? -errno : 0;
}
