/* The names in the host's directories: looking one up, listing them, and reading a link. */
#include "vfs/host/host.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/text.h"

/*
 * Is this a mount of procfs, sysfs or their kin, whose "regular" files are the host kernel's? They
 * have no device, and their directories no size. The sentry's filter has no room for fstatfs.
 */
static bool is_kernel_mount(const struct host_file *dir, const struct stat *st)
{
    if (st->st_dev == dir->dev || major(st->st_dev) != 0 || st->st_blocks != 0)
        return false;
    if (S_ISDIR(st->st_mode))
        return st->st_size == 0;
    /* A lone file is on another device in overlayfs too, so its block size must give it away. */
    return S_ISREG(st->st_mode) && st->st_blksize == 1024;
}

static bool is_shown(unsigned char type)
{
    return type == DT_DIR || type == DT_REG || type == DT_LNK;
}

static bool is_dots(const char *name)
{
    return strcmp(name, ".") == 0 || strcmp(name, "..") == 0;
}

int host_lookup(struct host_file *dir, const char *name, struct host_file **out, struct stat *st)
{
    struct stat unwanted;

    st = st ?: &unwanted;
    if (is_dots(name) || strchr(name, '/'))
        return -ENOENT;

    int fd = host_descriptor(dir);

    if (fd < 0)
        return fd;
    if (fstatat(fd, name, st, AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT) < 0)
        return -errno;
    if (!is_shown(IFTODT(st->st_mode)))
        return -ENOENT;
    if (is_kernel_mount(dir, st)) {
        st->st_size = 0;
        *out = NULL;
        return 0;
    }
    *out = host_file_new(dir, name, st);
    return *out ? 0 : -ENOMEM;
}

int host_probe(struct host_file *dir, const char *name, struct stat *st)
{
    AUTO_HOST struct host_file *file = NULL;

    return dir ? host_lookup(dir, name, &file, st) : -ENOENT;
}

char *host_prepend_path(const char *buffer, char *start, const struct host_file **file)
{
    for (; (*file)->parent; *file = (*file)->parent)
        start = prepend_name(buffer, start, (*file)->name);
    return start;
}

long host_readlink(struct host_file *link, char *buffer, size_t size)
{
    int fd = host_descriptor(link->parent);

    if (fd < 0)
        return fd;

    ssize_t len = readlinkat(fd, link->name, buffer, size);

    return len < 0 ? -errno : len;
}

static unsigned char type_of(int dir_fd, const struct dirent64 *entry)
{
    struct stat st;

    if (entry->d_type != DT_UNKNOWN ||
        fstatat(dir_fd, entry->d_name, &st, AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT) < 0)
        return entry->d_type;
    return IFTODT(st.st_mode);
}

int host_list(struct host_file *dir, host_visitor *visit, void *context)
{
    _Alignas(struct dirent64) char buffer[16 * KIB];
    int fd = host_open_listing(dir), error = 0;

    if (fd < 0)
        return fd;
    for (ssize_t len; !error && (len = getdents64(fd, buffer, sizeof buffer));) {
        error = len < 0 ? -errno : 0;
        for (ssize_t at = 0; !error && at < len;) {
            const struct dirent64 *entry = (struct dirent64 *)(buffer + at);
            unsigned char type = is_dots(entry->d_name) ? DT_UNKNOWN : type_of(fd, entry);

            error = is_shown(type) ? visit(context, entry->d_name, entry->d_ino, type) : 0;
            at += entry->d_reclen;
        }
    }
    close(fd);
    return error;
}
