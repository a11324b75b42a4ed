/* Host files: the cache of their descriptors, and what was last seen of each. */
#include "vfs/host/host.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/account.h"
#include "base/heap.h"
#include "base/timer.h"
#include "vfs/core/version.h"
#include "vfs/host/pack_check.h"

/* Idle files and kept ones each take at most a quarter of the sentry's descriptors, or these. */
#define IDLE_MAX 256
#define KEPT_MAX 4096

/* O_NONBLOCK and O_NOCTTY are for a host that swaps a FIFO or a device in after the lookup. */
#define OPEN_FILE      (O_RDONLY | O_NOFOLLOW | O_CLOEXEC | O_NONBLOCK | O_NOCTTY)
#define OPEN_LISTING   (O_RDONLY | O_NOFOLLOW | O_CLOEXEC | O_DIRECTORY)
#define OPEN_DIRECTORY (OPEN_LISTING | O_PATH)

#define CLOCK_TICK_MAX (10 * MILLISECOND) /* of the clock that dates the host's files */
#define SEEN_LATELY    (100 * MILLISECOND)

/* What was seen in an earlier era must be looked at again. */
static uint64_t era;

struct fd_queue {
    struct list files;
    size_t count;
};

/* In the order in which they give up descriptors. */
static struct fd_queue idle, kept_stable, kept_exposed, kept_directories;

uint64_t host_new_id(void)
{
    static uint64_t last_id;

    return ++last_id;
}

static void enqueue(struct host_file *file)
{
    if (!file->keepers || file->backup.is_copy)
        file->queue = &idle;
    else if (S_ISDIR(file->type))
        file->queue = &kept_directories;
    else
        file->queue = file->exposed ? &kept_exposed : &kept_stable;
    list_append(&file->queue->files, &file->link);
    file->queue->count++;
}

static void dequeue(struct host_file *file)
{
    list_remove(&file->link);
    TAKE(file->queue)->count--;
}

/* Makes it the newest of the queue where it now belongs, if it is on any. */
static void requeue(struct host_file *file)
{
    if (!file->queue)
        return;
    dequeue(file);
    enqueue(file);
}

/* Leaves open a descriptor that is not only cached. */
static void close_cached(struct host_file *file)
{
    if (!file->queue)
        return;
    close(file->fd);
    file->fd = -1;
    dequeue(file);
    account_refund(ACCOUNT_HOST_FDS, 1);
}

/* Spares the newest, which may be the directory that is about to be opened from. */
static bool close_oldest(struct fd_queue *queue)
{
    if (queue->count < 2)
        return false;

    struct host_file *file = list_first(&queue->files, struct host_file, link);

    if (queue == &kept_stable || queue == &kept_exposed) {
        host_refresh(file);
        backup_map(&file->backup, file->fd, file->size);
    }
    close_cached(file);
    return true;
}

static bool close_oldest_kept(void)
{
    return close_oldest(&kept_stable) || close_oldest(&kept_exposed) ||
           close_oldest(&kept_directories);
}

static void trim_queues(void)
{
    uint64_t share = account_limit(ACCOUNT_HOST_FDS) / 4;

    while (idle.count >= MIN(share, IDLE_MAX) && close_oldest(&idle))
        continue;
    while (kept_stable.count + kept_exposed.count + kept_directories.count >=
               MIN(share, KEPT_MAX) &&
           close_oldest_kept())
        continue;
}

bool host_reserve_descriptor(void)
{
    while (!account_charge(ACCOUNT_HOST_FDS, 1)) {
        if (!close_oldest(&idle) && !close_oldest_kept())
            return false;
    }
    return true;
}

static bool is_same_file(const struct host_file *file, const struct stat *st)
{
    return file->dev == st->st_dev && file->ino == st->st_ino;
}

static bool is_same_version(const struct host_file *file, const struct stat *st)
{
    return is_same_file(file, st) && file->size == st->st_size &&
           memcmp(&file->ctime, &st->st_ctim, sizeof file->ctime) == 0;
}

static void remember(struct host_file *file, const struct stat *st)
{
    if (!is_same_version(file, st)) {
        file->id = host_new_id();
        file->news = true;
    }
    file->unlinked = !st->st_nlink;
    file->stamp = stamp_of(st);
    file->dev = st->st_dev;
    file->ino = st->st_ino;
    file->size = st->st_size;
    file->blocks = st->st_blocks;
    file->mtime = st->st_mtim;
    file->ctime = st->st_ctim;
}

struct host_file *host_file_new(struct host_file *parent, const char *name, const struct stat *st)
{
    size_t size = strlen(name) + 1;
    struct host_file *file = heap_alloc(sizeof *file + size);

    if (!file)
        return NULL;
    file->refs = 1;
    file->parent = parent ? host_get(parent) : NULL;
    file->is_roots = parent && parent->is_roots;
    file->fd = -1;
    file->type = st->st_mode & S_IFMT;
    memcpy(file->name, name, size);
    remember(file, st);
    file->seen = era;
    file->news = false;
    return file;
}

void host_put(struct host_file *file)
{
    while (file && --file->refs == 0) {
        struct host_file *parent = file->parent;

        backup_release(&file->backup);
        host_unpin(file);
        close_cached(file);
        if (file->fd >= 0)
            close(file->fd);
        heap_free(file->place);
        heap_free(file);
        file = parent;
    }
}

int host_adopt(int fd, struct host_file **out, struct stat *st)
{
    int error = 0;

    if (fstatat(fd, "", st, AT_EMPTY_PATH) < 0)
        error = -errno;
    else if (!S_ISDIR(st->st_mode) && !S_ISREG(st->st_mode))
        error = -EINVAL;
    else if (!(*out = host_file_new(NULL, "", st)))
        error = -ENOMEM;

    if (error)
        close(fd);
    else
        (*out)->fd = fd;
    return error;
}

/* The sentry's shortage of descriptors is the system's, to the guest, and not its own. */
static int open_error(void)
{
    return errno == EMFILE ? -ENFILE : -errno;
}

static bool may_stand_for(const struct host_file *file, const struct stat *st)
{
    if ((st->st_mode & S_IFMT) != file->type)
        return false;
    if (file->packed)
        return st->st_size == file->size;
    return file->backup.is_copy ? is_same_version(file, st)
                                : !file->keepers || is_same_file(file, st);
}

/* Is the descriptor on a file that this one may be? */
static int check_opened(struct host_file *file)
{
    struct stat st;

    if (S_ISDIR(file->type) && !file->keepers)
        return 0;
    if (fstatat(file->fd, "", &st, AT_EMPTY_PATH) < 0 || !may_stand_for(file, &st)) {
        close_cached(file);
        return S_ISDIR(file->type) ? -ENOENT : -ESTALE;
    }
    if (!file->packed && !file->frozen)
        remember(file, &st);
    return 0;
}

static int open_from_parent(struct host_file *file)
{
    trim_queues();
    if (!host_reserve_descriptor())
        return -ENFILE;
    file->fd =
        openat(file->parent->fd, file->name, S_ISDIR(file->type) ? OPEN_DIRECTORY : OPEN_FILE);
    if (file->fd < 0) {
        account_refund(ACCOUNT_HOST_FDS, 1);
        return open_error();
    }
    enqueue(file);
    return check_opened(file);
}

static int open_checked(struct host_file *file)
{
    int error = open_from_parent(file);

    if (error || pack_check_file(file->place, file->fd))
        return error;
    close_cached(file);
    return -EIO;
}

/* A file of a pack that cannot be had as it was stored is made again. */
static int open_packed(struct host_file *file)
{
    int error = open_checked(file);

    if (!error || error == -ENFILE || error == -ENOMEM)
        return error;
    return pack_check_mend(file->place) ?: open_checked(file) ? -EIO : 0;
}

int host_descriptor(struct host_file *file)
{
    struct host_file *at = file;

    for (; at->fd < 0; at = at->parent)
        at->parent->down = at;
    requeue(at);
    while (at != file) {
        at = at->down;

        int error = at->place && S_ISREG(at->type) ? open_packed(at) : open_from_parent(at);

        if (error)
            return error;
    }
    return file->backup.is_copy ? check_opened(file) ?: file->fd : file->fd;
}

void host_expire(void)
{
    era++;
    shared_paths_outdate();
}

void host_expire_one(struct host_file *file)
{
    file->seen = era - 1;
}

void host_note_change(struct host_file *file)
{
    if (file->frozen)
        return;
    file->id = host_new_id();
    file->news = true;
}

/* Guests that answer from leases would never ask again, unless those were revoked. */
static void expire_everywhere(struct timer *timer)
{
    host_expire();
    versions_outdate_all();
}

/* Armed only by use, so an idle sandbox sleeps. */
static struct timer expiry = {.fire = expire_everywhere};

static int stat_again(struct host_file *file, struct stat *st)
{
    int fd = host_descriptor(file->parent ? file->parent : file);

    if (fd < 0)
        return fd;
    if (fstatat(fd, file->name, st, AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT) < 0)
        return -errno;
    return (st->st_mode & S_IFMT) == file->type ? 0 : -ENOENT;
}

/* Looks at the name. False if the file is out of sight; otherwise `st` describes it. */
static bool look_again(struct host_file *file, struct stat *st)
{
    int error = stat_again(file, st);
    bool replaced = !error && !is_same_file(file, st);
    bool follows_name = S_ISDIR(file->type) && !file->keepers;
    bool was_gone = file->gone;

    if (follows_name && (error || replaced))
        close_cached(file);
    if (error && error != -ENOENT && error != -ENOTDIR)
        return false;
    file->gone = error || (replaced && !follows_name);
    if (!file->gone)
        return true;
    if (S_ISDIR(file->type) && !was_gone)
        file->id = host_new_id();
    return file->keepers && file->fd >= 0 && fstatat(file->fd, "", st, AT_EMPTY_PATH) == 0;
}

bool host_recheck(struct host_file *file, struct stat *st)
{
    lookup_trail.through_share = true;
    if (!expiry.armed)
        timer_arm(&expiry, time_now() + SEEN_LATELY);
    if (file->frozen || (file->seen == era && !file->news))
        return false;
    file->seen = era;

    bool in_sight = look_again(file, st);

    if (in_sight)
        remember(file, st);

    bool changed = in_sight && file->news;

    file->news = false;
    return changed;
}

void host_revive(struct host_file *dir)
{
    struct stat st;

    if (!dir->gone || !dir->unlinked || !dir->queue || stat_again(dir, &st))
        return;
    close_cached(dir);
    remember(dir, &st);
}

void host_refresh(struct host_file *file)
{
    struct stat st;

    if (!file->frozen && !file->packed && fstatat(file->fd, "", &st, AT_EMPTY_PATH) == 0)
        remember(file, &st);
}

bool host_is_racy(const struct host_file *file)
{
    nanos age = time_real() - timespec_to_nanos(file->ctime);

    return age > -CLOCK_TICK_MAX && age < 2 * CLOCK_TICK_MAX;
}

nanos host_ctime_now(struct host_file *file)
{
    if (host_descriptor(file) >= 0)
        host_refresh(file);
    return timespec_to_nanos(file->ctime);
}

/* The next that is kept along with it, or NULL. */
static struct host_file *kept_with(const struct host_file *file)
{
    return S_ISDIR(file->type) ? file->parent : NULL;
}

void host_keep(struct host_file *file, bool exposed)
{
    bool opens = exposed;

    file->exposed |= exposed;
    /* A pack never changes. */
    for (; file && !file->place; file = kept_with(file)) {
        if (opens && !file->keepers && file->fd < 0)
            opens = host_descriptor(file) >= 0;
        if (file->keepers++)
            break;
        requeue(file);
    }
}

void host_let_go(struct host_file *file)
{
    for (; file && !file->place && --file->keepers == 0; file = kept_with(file)) {
        requeue(file);
        if (!file->frozen)
            backup_release(&file->backup);
        file->news |= file->gone; /* a directory may now follow its name */
    }
}

void host_freeze(struct host_file *file)
{
    if (S_ISREG(file->type)) {
        if (host_descriptor(file) < 0)
            return;
        host_refresh(file);
        backup_copy(&file->backup, file->fd, file->size);
        if (!file->backup.is_copy)
            return;
        file->id = host_new_id(); /* so that no guest reads it by a descriptor that it was lent */
        requeue(file);
    }
    file->frozen = true;
}

void host_thaw(struct host_file *file)
{
    if (!file->frozen)
        return;
    file->frozen = false;
    file->news = true;
    backup_release(&file->backup);
    requeue(file);
}

void host_pin(struct host_file *file)
{
    if (host_descriptor(file) < 0 || !file->queue)
        return;
    dequeue(file);
    file->pinned = true;
}

void host_unpin(struct host_file *file)
{
    if (file->pinned)
        enqueue(file);
    file->pinned = false;
}

struct host_file *host_hold(struct host_file *file)
{
    AUTO_HOST struct host_file *held = NULL;

    /* A second host_file, so that the descriptor goes when the holder is done. */
    if (!file->parent || file->pinned)
        held = host_get(file);
    else if (host_lookup(file->parent, file->name, &held, NULL) == 0 && held)
        host_pin(held);
    return held && held->fd >= 0 && host_is_same(held, file) ? TAKE(held) : NULL;
}

static int open_listing(struct host_file *dir, bool from_within)
{
    int from = host_descriptor(from_within ? dir : dir->parent);

    if (from < 0)
        return from;

    int fd = openat(from, from_within ? "." : dir->name, OPEN_LISTING);

    return fd < 0 ? open_error() : fd;
}

int host_open_listing(struct host_file *dir)
{
    int fd = open_listing(dir, dir->keepers || !dir->parent);

    /* It may be read, but not searched. */
    return fd == -EACCES && dir->keepers && dir->parent ? open_listing(dir, false) : fd;
}
