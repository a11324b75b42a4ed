#include "abi/stored/pack_store.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>

#include "base/host/cache.h"
#include "base/host/descriptor.h"
#include "base/host/message.h"
#include "base/host/procfs.h"

static int open_store_in(const char *parent)
{
    AUTO_CLOSE int above = cache_open_private(parent);
    const char *path = word_printf("%s/images-%d", parent, PACK_VERSION);
    int fd = above < 0 ? above : cache_open_private(path);

    if (above < 0 || fd != -ENOENT)
        return fd;
    return mkdir(path, S_IRWXU) && errno != EEXIST ? -errno : cache_open_private(path);
}

int store_open(void)
{
    char path[PATH_MAX];
    bool named = cache_path(path, "/cordon", "");
    int store = named ? open_store_in(path) : -ENOENT;

    if (named && store == -ENOENT) {
        cache_make();
        store = open_store_in(path);
    }
    if (store >= 0)
        return store;

    cache_spare_path(path);
    mkdir(path, S_IRWXU);
    store = open_store_in(path);
    if (store < 0)
        complain(store, "no place to keep images: set XDG_CACHE_HOME to a directory that only you "
                        "can write, and that is not mounted noexec");
    return store;
}

int store_lock(int store, const char *id, int operation)
{
    int pack = openat(store, id, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    struct stat locked, named;

    if (pack < 0)
        return -errno;

    /* It may have been removed, and made again, during the wait. */
    int error = flock(pack, operation) || fstat(pack, &locked) || fstatat(store, id, &named, 0)
                    ? -errno
                : locked.st_ino != named.st_ino ? -ENOENT
                                                : 0;
    if (error)
        close(pack);
    return error ?: pack;
}

bool store_is_whole(int pack)
{
    return faccessat(pack, PACK_INDEX, F_OK, 0) == 0;
}

/* A listing of its own, from the start. */
static DIR *list(int directory)
{
    int fd = openat(directory, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *listing = fd < 0 ? NULL : fdopendir(fd);

    if (!listing && fd >= 0)
        close(fd);
    return listing;
}

int store_empty(int pack)
{
    /* The sync keeps a crash from leaving an index without its files. */
    if (store_is_whole(pack) && (unlinkat(pack, PACK_INDEX, 0) || fsync(pack)))
        return -errno;

    AUTO_DIR DIR *listing = list(pack);
    int error = 0;

    if (!listing)
        return -errno;
    for (const struct dirent *entry; (entry = readdir(listing));)
        if (entry->d_name[0] != '.' && unlinkat(pack, entry->d_name, 0))
            error = -errno;
    return error;
}

int store_remove(int store, const char *id, int pack)
{
    return store_empty(pack) ?: unlinkat(store, id, AT_REMOVEDIR) ? -errno : 0;
}

bool store_is_id(const char *name)
{
    return strspn(name, "0123456789abcdef") == PACK_ID_DIGITS && !name[PACK_ID_DIGITS];
}

static struct words list_names(int store, bool ids)
{
    struct words names = {0};
    AUTO_DIR DIR *listing = list(store);

    for (const struct dirent *entry; listing && (entry = readdir(listing));)
        if (store_is_id(entry->d_name) == ids)
            words_add(&names, word_printf("%s", entry->d_name));
    return names;
}

struct words store_list(int store)
{
    return list_names(store, true);
}

static void remove_if_abandoned(int store, const char *id)
{
    if (faccessat(store, word_printf("%s/" PACK_INDEX, id), F_OK, 0) == 0)
        return;

    AUTO_CLOSE int pack = store_lock(store, id, LOCK_EX | LOCK_NB);

    if (pack >= 0 && !store_is_whole(pack))
        store_remove(store, id, pack);
}

void store_sweep(int store)
{
    struct words ids = store_list(store), links = list_names(store, false);

    for (size_t i = 0; i < ids.count; i++)
        remove_if_abandoned(store, ids.items[i]);
    for (size_t i = 0; i < links.count; i++)
        if (faccessat(store, links.items[i], F_OK, 0) && errno == ENOENT)
            unlinkat(store, links.items[i], 0);
}
