#include "cmd/plan/view/source.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>

#include "abi/stored/pack_seal.h"
#include "abi/stored/pack_store.h"
#include "base/checksum.h"
#include "base/host/descriptor.h"
#include "base/host/file_identity.h"
#include "base/host/message.h"
#include "base/random.h"
#include "warden/services/services.h"

#define OPEN_FLAGS (O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY)
/* A pack can be pruned between its import and its use. */
#define IMPORTS_MAX 8

struct source {
    struct pack_source *origin;
    int fd;
    const char *link; /* in the store */
    bool known; /* by its identity. If not, the importer reads it, and the link is used once */
    nanos settles_at;
};

/* The link is named by all that shows the file to be one that was imported. */
static int name_link(struct source *source, int fd)
{
    struct file_identity file;
    uint64_t mount = 0;
    int span = file_identify(fd, &file);

    if (span == -EINVAL)
        return complain(span, "--%s %s is not an ordinary file", source->origin->kind,
                        source->origin->path);
    if (span < 0)
        return complain_errno(span, "--%s %s", source->origin->kind, source->origin->path);
    source->known =
        span == IDENTITY_ALWAYS || (span == IDENTITY_WHILE_MOUNTED && mount_instance(fd, &mount));
    source->settles_at = source->known ? identity_settles_at(&file) : 0;
    source->link =
        word_printf("%s-%lx-%lx-%lx-%lx-%lx-%lx-%lx-%lx", source->origin->kind,
                    source->known ? mount : random_u64(), file.file_system, file.device, file.inode,
                    file.size, timespec_to_nanos(file.modified), timespec_to_nanos(file.changed),
                    checksum_bytes(source->origin->choice, strlen(source->origin->choice)));
    return 0;
}

/* A layout stands or falls with its index, which names all else by digest. */
static int identify(struct source *source)
{
    struct stat st;

    if (fstat(source->fd, &st) || !S_ISDIR(st.st_mode) ||
        strcmp(source->origin->kind, "image") != 0)
        return name_link(source, source->fd);

    AUTO_CLOSE int index = openat(source->fd, "index.json", O_PATH | O_CLOEXEC);

    if (index < 0)
        return complain(-errno,
                        "--image %s is not an OCI layout (index.json: %s); --rootfs takes an "
                        "unpacked tree",
                        source->origin->path, strerror(errno));
    return name_link(source, index);
}

/* PATH, or for an image PATH:NAME, where the name may have colons too. */
static int open_source(struct source *source)
{
    const char *path = source->origin->path;
    bool may_choose = strcmp(source->origin->kind, "image") == 0;

    source->origin->choice = "";
    source->fd = open(source->origin->file = path, OPEN_FLAGS);
    for (const char *colon = path;
         source->fd < 0 && errno == ENOENT && may_choose && (colon = strchr(colon, ':'));) {
        source->origin->file = word_printf("%.*s", (int)(colon - path), path);
        source->fd = open(source->origin->file, OPEN_FLAGS);
        source->origin->choice = ++colon;
    }
    if (source->fd < 0 && errno == ENOENT && may_choose)
        return complain(-ENOENT,
                        "--image %s: no such file; cordon pulls nothing, so save the image first "
                        "(docker save -o FILE NAME)",
                        path);
    if (source->fd < 0)
        return complain_errno(-errno, "--%s %s", source->origin->kind, path);
    return identify(source);
}

/*
 * The locked directory, or -errno: -ENOENT if there is nothing to use, -EUCLEAN if it is damaged,
 * and -ENOKEY if it has no seal and needs one.
 */
static int find_pack(int store, const struct source *source, bool needs_seal, struct pack *pack)
{
    char id[PACK_ID_DIGITS + 1] = "";

    if (readlinkat(store, source->link, id, PACK_ID_DIGITS) < 0 || !store_is_id(id))
        return -ENOENT;
    if (!source->known)
        unlinkat(store, source->link, 0);

    int directory = store_lock(store, id, LOCK_SH);
    int error = directory < 0 ? directory : pack_map_checked(pack, directory);

    if (error == -ENOKEY && !needs_seal)
        return directory;
    if (error && directory >= 0)
        close(directory);
    return error ?: directory;
}

/* Until its timestamps have ticked, a file could change again and keep its identity. */
static void let_settle(const struct source *source)
{
    struct timespec rest = nanos_to_timespec(MAX(source->settles_at - time_real(), 0));

    nanosleep(&rest, NULL);
}

int source_open_pack(struct pack_source *origin, struct pack *pack)
{
    const char *kind = origin->kind, *path = origin->path;
    struct source source = {.origin = origin};
    int error = open_source(&source);
    int store = origin->store = error ?: store_open();

    if (store < 0)
        return store;

    int held = find_pack(store, &source, true, pack);

    for (int i = 0; (held == -ENOENT || held == -EUCLEAN || held == -ENOKEY) && i < IMPORTS_MAX;
         i++) {
        let_settle(&source);
        if ((error = importer_run(origin, source.fd, source.link)))
            return error;
        held = find_pack(store, &source, false, pack);
    }
    close(source.fd);
    if (held == -EUCLEAN)
        return complain(held, "--%s %s: its copy in the cache is damaged; run cordon images prune",
                        kind, path);

    int directory = held < 0 ? held : openat(held, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    if (directory < 0)
        return complain_errno(held < 0 ? held : -errno, "--%s %s: cannot use the cache", kind,
                              path);
    futimens(held, NULL); /* when it was last used */
    return directory;
}
