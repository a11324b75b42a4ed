#include "base/host/cache.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define ROOM_BYTES (32 * MIB)

bool cache_path(char path[PATH_MAX], const char *first, const char *second)
{
    const char *base = getenv("XDG_CACHE_HOME"), *below = "";
    if (!base || base[0] != '/') {
        base = getenv("HOME");
        below = "/.cache";
    }
    return base && base[0] == '/' &&
           snprintf(path, PATH_MAX, "%s%s%s%s", base, below, first, second) < PATH_MAX;
}

void cache_spare_path(char path[PATH_MAX])
{
    (void)snprintf(path, PATH_MAX, "/var/tmp/cordon-%u", geteuid());
}

void make_own_directory(const char *path)
{
    char parent[PATH_MAX];
    struct stat status;
    (void)snprintf(parent, sizeof parent, "%.*s/", (int)(strrchr(path, '/') - path), path);
    if (stat(parent, &status) == 0 && (status.st_uid == geteuid() || (status.st_mode & S_ISVTX)))
        mkdir(path, S_IRWXU);
}

void cache_make(void)
{
    char path[PATH_MAX];
    if (cache_path(path, "", ""))
        make_own_directory(path);
    if (cache_path(path, "/cordon", ""))
        make_own_directory(path);
}

bool cache_is_on(uint64_t device)
{
    char path[PATH_MAX];
    struct stat status;
    if (!cache_path(path, "/cordon", ""))
        return false;
    if (access(path, F_OK))
        cache_make();
    return stat(path, &status) == 0 && status.st_dev == device;
}

int cache_open_private(const char *path)
{
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        return -errno;
    struct stat status;
    struct statvfs mount;
    if (fstat(fd, &status) == 0 && status.st_uid == geteuid() &&
        !(status.st_mode & (S_IWGRP | S_IWOTH)) && fstatvfs(fd, &mount) == 0 &&
        !(mount.f_flag & ST_NOEXEC))
        return fd;
    close(fd);
    return -EPERM;
}

static void open_or_make(struct host_cache *cache)
{
    struct statvfs disk;

    cache->fd = cache_open_private(cache->path);
    if (cache->fd == -ENOENT) {
        make_own_directory(cache->path);
        cache->fd = cache_open_private(cache->path);
    }
    cache->has_room = cache->fd >= 0 && fstatvfs(cache->fd, &disk) == 0 &&
                      !(disk.f_flag & ST_RDONLY) && disk.f_bavail * disk.f_frsize >= ROOM_BYTES;
}

const struct host_cache *cache_of_host(void)
{
    static struct host_cache spare, users = {.fd = -1};

    if (!spare.path[0]) {
        cache_spare_path(spare.path);
        open_or_make(&spare);
        if (!spare.has_room && cache_path(users.path, "/cordon", "")) {
            cache_make();
            open_or_make(&users);
        }
    }
    return spare.fd >= 0 && !users.has_room ? &spare : users.fd >= 0 ? &users : NULL;
}

void cache_note(const char *key, const char *text)
{
    const struct host_cache *cache = cache_of_host();

    if (cache && (unlinkat(cache->fd, key, 0) == 0 || errno == ENOENT))
        (void)!symlinkat(text, cache->fd, key);
}

void cache_read_note(const char *key, char text[PATH_MAX])
{
    const struct host_cache *cache = cache_of_host();
    ssize_t len = cache ? readlinkat(cache->fd, key, text, PATH_MAX - 1) : 0;

    text[MAX(len, 0)] = '\0';
}
