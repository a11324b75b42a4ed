/*
 * A set that finds no room is work that is lost. So when one file system fills, the bytes move on
 * to the next, and after the last of those back into memory.
 */
#include "helpers/commit/spool.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/sysinfo.h>
#include <sys/vfs.h>

#include "base/host/cache.h"

#define FEW_BYTES  (2 * MIB) /* in a container, the warden's memory counts against the limit */
#define OWNER_ONLY (S_IRUSR | S_IWUSR)

static bool traceless;
static const char *disk;

static const char *state_directory(void)
{
    const char *state = getenv("XDG_STATE_HOME"), *home = getenv("HOME");

    if (state && *state == '/')
        return word_printf("%s/cordon", state);
    return home && *home == '/' && access(home, F_OK) == 0
               ? word_printf("%s/.local/state/cordon", home)
               : "";
}

const char *spool_directory(size_t choice)
{
    static const char *directories[] = {NULL, NULL, "/var/tmp", "/tmp", "/dev/shm"};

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

void spool_leave_no_trace(void)
{
    traceless = true;
}

static bool is_memory(const char *directory)
{
    struct statfs fs;

    return statfs(directory, &fs) == 0 && (fs.f_type == TMPFS_MAGIC || fs.f_type == RAMFS_MAGIC);
}

void spool_offer(const char *directory)
{
    if (traceless && !disk && !is_memory(directory))
        disk = directory;
}

bool spool_leaves_no_trace(void)
{
    return traceless;
}

static void make_directories(const char *directory)
{
    char path[PATH_MAX];

    for (const char *end = directory; *end;) {
        end = strchrnul(end + 1, '/');
        (void)snprintf(path, sizeof path, "%.*s", (int)(end - directory), directory);
        make_own_directory(path);
    }
}

int spool_open_in(size_t choice)
{
    char directory[PATH_MAX];
    struct stat st;

    (void)snprintf(directory, sizeof directory, "%s", spool_directory(choice));
    if (!choice && !traceless && access(directory, F_OK))
        make_directories(directory);
    /* A nameless file can lie in a parent. The next choices may be memory, which has a limit. */
    while (!choice && traceless && strchr(directory, '/') && access(directory, F_OK))
        *strrchr(directory, '/') = '\0';

    int fd = open(disk && is_memory(directory) ? disk : directory, O_TMPFILE | O_RDWR | O_CLOEXEC,
                  OWNER_ONLY);

    if (fd < 0)
        return -errno;
    if (fstat(fd, &st) == 0 && (st.st_mode & ALLPERMS) != OWNER_ONLY) /* by the umask */
        fchmod(fd, OWNER_ONLY);
    return fd;
}

/* A broken sentry must not fill the host's memory by way of a full disk. */
static bool fits_in_memory(uint64_t size)
{
    struct sysinfo host;

    return size <= FEW_BYTES ||
           (sysinfo(&host) == 0 && size <= (uint64_t)host.totalram * host.mem_unit / 2);
}

static int open_memory(void)
{
    int fd = memfd_create("changes", MFD_CLOEXEC);

    return fd < 0 ? -errno : fd;
}

static int written(int fd, spool_writer *writer, const void *context)
{
    int error = fd < 0 ? fd : writer(fd, context);

    if (error)
        fd_close_at(&fd);
    return error ?: fd;
}

/* Tries each directory from `*choice` on, and then memory. */
static int make_from(size_t *choice, uint64_t size, spool_writer *writer, const void *context)
{
    while (size > FEW_BYTES && spool_directory(*choice)) {
        int fd = written(spool_open_in((*choice)++), writer, context);

        if (fd >= 0)
            return fd;
    }
    return fits_in_memory(size) ? written(open_memory(), writer, context) : -ENOSPC;
}

int spool_make(uint64_t size, spool_writer *writer, const void *context)
{
    return make_from(&(size_t){0}, size, writer, context);
}

struct addition {
    const struct spool *spool;
    const char *bytes;
    size_t len;
};

static int append(int fd, const struct addition *addition)
{
    errno = ENOSPC; /* what a short write means */
    return write(fd, addition->bytes, addition->len) == (ssize_t)addition->len ? 0 : -errno;
}

static int copy_and_append(int fd, const void *context)
{
    const struct addition *addition = context;
    const struct spool *spool = addition->spool;

    for (off_t at = 0; (uint64_t)at < spool->size;)
        if (sendfile(fd, spool->fd, &at, spool->size - at) <= 0)
            return -errno;
    return append(fd, addition);
}

static bool may_grow_in_place(const struct spool *spool, uint64_t size)
{
    if (spool->fd < 0 || (spool->size <= FEW_BYTES && size > FEW_BYTES))
        return false;
    return spool_directory(spool->next_choice) || fits_in_memory(size);
}

long spool_fill(struct spool *spool, int fd)
{
    static char bytes[256 * KIB];
    ssize_t len = read(fd, bytes, sizeof bytes);

    if (len <= 0)
        return len ? -errno : 0;

    struct addition addition = {spool, bytes, len};
    uint64_t size = spool->size + len;

    if (!may_grow_in_place(spool, size) || append(spool->fd, &addition)) {
        int moved = make_from(&spool->next_choice, size, copy_and_append, &addition);

        if (moved < 0)
            return moved;
        fd_close_at(&spool->fd);
        spool->fd = moved;
    }
    spool->size = size;
    return len;
}

int spool_fill_all(struct spool *spool, int fd, uint64_t limit)
{
    long len;

    while ((len = spool_fill(spool, fd)) > 0)
        if (spool->size > limit)
            return -EFBIG;
    return (int)len;
}

void spool_release(struct spool *spool)
{
    fd_close_at(&spool->fd);
    *spool = SPOOL_EMPTY;
}
