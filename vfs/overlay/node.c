#include "vfs/overlay/node.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/inotify.h>

#include "base/account.h"
#include "base/heap.h"
#include "vfs/core/attributes.h"
#include "vfs/core/inotify.h"
#include "vfs/core/mount.h"
#include "vfs/core/version.h"
#include "vfs/data/spill.h"
#include "vfs/host/stacked.h"
#include "vfs/overlay/contents.h"
#include "vfs/overlay/directory.h"
#include "vfs/overlay/hooks.h"
#include "vfs/overlay/host_events.h"
#include "vfs/overlay/identity.h"
#include "vfs/overlay/regular.h"
#include "vfs/overlay/xattr.h"

/* New files over a host tree are numbered from here: clear of the host's, yet exact as doubles. */
#define FIRST_INO_OVER_HOST ((ino_t)1 << 48)

/* What statfs reports when there is no limit, and what it reckons that an empty file takes. */
#define UNLIMITED_BYTES (1024 * GIB)
#define INODE_BYTES     512

#define RELATIME_SECONDS ((time_t)24 * 60 * 60)

void overlay_statfs(const struct filesystem *fs, struct statfs *out)
{
    const struct quota *quota = &container_of(fs, const struct overlay, fs)->quota;
    uint64_t memory = MIN(account_limit(ACCOUNT_MEMORY), UNLIMITED_BYTES);
    uint64_t all = memory + (quota->spills ? spill_settings.room : 0);
    uint64_t size = MIN(MIN(all, account_limit(ACCOUNT_DISK)), quota->limit ?: UINT64_MAX);

    out->f_blocks = size / PAGE_BYTES;
    out->f_bfree = out->f_bavail = MIN(quota_total_room(quota), size) / PAGE_BYTES;
    out->f_files = all / INODE_BYTES;
    out->f_ffree =
        (MIN(quota_memory_room(), memory) + (quota->spills ? spill_room() : 0)) / INODE_BYTES;
}

struct overlay *overlay_new(const struct host_mount *host)
{
    struct overlay *overlay = heap_new(struct overlay);

    if (!overlay)
        return NULL;
    overlay->fs.type = host ? "overlay" : "tmpfs";
    overlay->fs.magic = host ? OVERLAYFS_SUPER_MAGIC : TMPFS_MAGIC;
    overlay->fs.versioned = overlay->fs.exportable = true;
    overlay->fs.statfs = overlay_statfs;
    overlay->quota.spills = host;
    if ((overlay->has_host = host))
        overlay->host = *host;
    return overlay;
}

static long node_readlink(struct inode *inode, char *buffer, size_t size)
{
    struct node *node = node_of(inode);

    if (!node->target) {
        char target[PATH_MAX];
        long len = stacked_readlink(node->host, target, sizeof target - 1);

        if (len < 0)
            return len;
        target[len] = '\0';
        node->target = heap_strdup(target);
        if (!node->target)
            return -ENOMEM;
        call_writeback(node, saw, node);
    }
    size = strnlen(node->target, size);
    memcpy(buffer, node->target, size);
    return (long)size;
}

static void node_refresh(struct inode *inode)
{
    node_recheck(node_of(inode));
    if (S_ISREG(inode->mode))
        inode->blocks = contents_sectors(node_of(inode));
}

static void node_release(struct inode *inode)
{
    struct node *node = node_of(inode);

    if (node->hard_linked)
        hash_remove(&node_overlay(node)->hard_links, &node->by_host_ino);
    if (node->replaced)
        hash_remove(&node_overlay(node)->replaced, &node->by_number);
    call_writeback(node, release, node);
    heap_free(node->hiding);
    if (S_ISREG(inode->mode))
        contents_release(node);
    if (S_ISLNK(inode->mode))
        heap_free(node->target);
    xattrs_release(node);
    identity_release(node);
    host_put(node->host);
}

int node_vet(struct node *node)
{
    return call_hiding(node, vet, node, false);
}

static int inode_vet(struct inode *inode)
{
    return call_hiding(node_of(inode), vet, node_of(inode), true);
}

static int node_setattr(struct dentry *dentry, const struct iattr *attr)
{
    struct node *node = dentry_node(dentry);

    if ((attr->valid & ATTR_MODE) && S_ISREG(node->inode.mode) &&
        (node->contents.seals & F_SEAL_EXEC) && ((node->inode.mode ^ attr->mode) & EXECUTE_BITS))
        return -EPERM;
    dentry_change(dentry, CHANGE_ATTRIBUTES);
    node->chmodded |= !!(attr->valid & ATTR_MODE);
    node->chowned |= !!(attr->valid & (ATTR_UID | ATTR_GID));
    node->dated |= !!(attr->valid & ATTR_MTIME);
    setattr_copy(&node->inode, attr);
    return 0;
}

static void node_refused(const struct dentry *dentry)
{
    call_hiding(dentry_node(dentry), refused, dentry);
}

static void node_hold(struct inode *inode, enum hold why, int delta)
{
    struct node *node = node_of(inode);

    (delta > 0 ? identity_hold : identity_unhold)(node);
    if (!S_ISREG(inode->mode))
        return;
    if (why == HOLD_MAPPED)
        contents_count_mapping(node, delta);
    else if (why == HOLD_SHARED)
        node->contents.host_sharers += delta;
    else if (why == HOLD_RUNNING)
        node->contents.executors += delta;
}

#define NODE_OPS                                                                                   \
    .refresh = node_refresh, .setattr = node_setattr, .fsync = dentry_sync,                        \
    .getxattr = node_getxattr, .setxattr = node_setxattr, .listxattr = node_listxattr,             \
    .refused = node_refused, .hold = node_hold, .watch = host_events_follow,                       \
    .notified = host_events_note, .unwatched = host_events_reconsider, .release = node_release

static const struct inode_ops directory_ops = {
    NODE_OPS,
    .lookup = directory_lookup,
    .prune = directory_prune,
    .create = directory_create,
    .link = directory_link,
    .unlink = directory_unlink,
    .rename = directory_rename,
    .tmpfile = directory_tmpfile,
    .open = directory_open,
};

static const struct inode_ops regular_ops = {
    NODE_OPS,
    .open = regular_open,
    .open_exec = regular_open_exec,
    .truncate = regular_truncate,
    .fallocate = regular_allocate,
    .vet = inode_vet,
};

/* For symbolic links, devices, FIFOs and sockets. */
static const struct inode_ops other_ops = {NODE_OPS, .readlink = node_readlink};

static void *node_part(const struct overlay *overlay, size_t size)
{
    return overlay->quota.spills ? heap_alloc_pageable(size, HEAP_COLD) : heap_alloc(size);
}

static struct node *node_alloc(struct overlay *overlay, mode_t mode, struct host_file *host)
{
    struct node *node = node_part(overlay, sizeof *node);

    if (!node)
        return NULL;
    if ((overlay->hiding_ops &&
         !(node->hiding = heap_alloc_pageable(overlay->hiding_ops->state_size, HEAP_COLD))) ||
        (overlay->writeback_ops && !(node->writeback = overlay->writeback_ops->alloc()))) {
        heap_free(node->hiding);
        heap_free(node);
        return NULL;
    }
    inode_init(&node->inode,
               S_ISDIR(mode)   ? &directory_ops
               : S_ISREG(mode) ? &regular_ops
                               : &other_ops,
               &overlay->fs, mode);
    node->host = host;
    if (S_ISDIR(mode))
        node->directory.complete = !host;
    if (S_ISREG(mode)) {
        node->contents.copied = !host;
        node->contents.host_mtime = host ? host->mtime : (struct timespec){0};
        node->contents.seals = F_SEAL_SEAL;
        node->contents.blocks.quota = &overlay->quota;
    }
    return node;
}

struct node *node_new(struct overlay *overlay, const struct inode_spec *spec)
{
    mode_t mode = spec->mode;
    AUTO_NODE struct node *node = node_alloc(overlay, mode, NULL);
    size_t len = strlen(spec->target ?: "");

    if (!node || (spec->target && !(node->target = node_part(overlay, len + 1))))
        return NULL;
    if (spec->target)
        memcpy(node->target, spec->target, len);
    node->changed = true;
    node->inode.gid = spec->gid;
    node->inode.rdev = spec->rdev;
    node->inode.born = timespec_to_nanos(node->inode.ctime);
    node->inode.nlink = S_ISDIR(mode) ? 1 : 0; /* a directory's own "." */
    node->inode.size = (off_t)(S_ISDIR(mode) ? PAGE_BYTES : len);
    if (overlay->has_host)
        node->inode.ino += FIRST_INO_OVER_HOST;
    return TAKE(node);
}

/* The first device seen is the mount's own. Past the table's end, the rest share a number. */
static dev_t guest_device(struct overlay *overlay, dev_t host)
{
    size_t i = 0;

    while (i < overlay->device_count && overlay->devices[i].host != host)
        i++;
    if (i == OVERLAY_DEVICES_MAX)
        return overlay->devices[i - 1].guest;
    if (i == overlay->device_count) {
        overlay->device_count++;
        overlay->devices[i].host = host;
        overlay->devices[i].guest = i ? filesystem_new_device() : overlay->fs.dev;
    }
    return overlay->devices[i].guest;
}

static void take_attributes(struct node *node, const struct stat *st)
{
    struct overlay *overlay = node_overlay(node);
    const struct host_mount *view = &overlay->host;
    struct inode *inode = &node->inode;
    bool stacked = node->host && node->host->place, packed = stacked && node->host->packed;
    mode_t host_mode = stacked ? node->host->base_mode : st->st_mode;
    mode_t public = S_ISDIR(host_mode) ? S_IROTH | S_IXOTH : S_IROTH;

    inode->mode = st->st_mode;
    if (!node->rebased) {
        inode->uid = !packed && st->st_uid == view->host_uid ? view->uid : st->st_uid;
        inode->gid = !packed && st->st_gid == view->host_gid ? view->gid : st->st_gid;
        if (!packed && node->host && node->host->is_roots)
            inode->uid = inode->gid = 0;
        inode->dev = stacked ? overlay->fs.dev : guest_device(overlay, st->st_dev);
        inode->ino = st->st_ino;
    }
    inode->nlink = st->st_nlink;
    inode->rdev = st->st_rdev;
    inode->blocks = st->st_blocks;
    inode->atime = st->st_atim;
    /* Writing the guest's changes back is no change to the guest. */
    if (!node->host_ctime || node->host_ctime != timespec_to_nanos(st->st_ctim)) {
        node->host_ctime = timespec_to_nanos(st->st_ctim);
        inode->size = st->st_size;
        inode->mtime = st->st_mtim;
        inode->ctime = st->st_ctim;
    }
    inode->withheld =
        node->secret || (view->public_only && host_mode && (host_mode & public) != public);
    call_writeback(node, restat, node, st);
}

static struct node *find_hard_link(struct overlay *overlay, const struct stat *st)
{
    hash_for_each_match(node, &overlay->hard_links, hash_number(st->st_ino), struct node,
                        by_host_ino) {
        /* A commit may have taken its other name; but the host may also have reused its number. */
        bool is_same = st->st_nlink > 1 || node->host->pinned ||
                       stamp_matches(node->host->stamp, stamp_of(st));

        if ((!node->host->gone || node->changed) && node->host->dev == st->st_dev &&
            node->host->ino == st->st_ino && node->host->type == (st->st_mode & S_IFMT) && is_same)
            return node;
    }
    return NULL;
}

void node_index_links(struct node *node, const struct stat *st)
{
    struct hash_table *hard_links = &node_overlay(node)->hard_links;

    if (node->hard_linked)
        hash_remove(hard_links, &node->by_host_ino);
    node->hard_linked = !S_ISDIR(st->st_mode) && st->st_nlink > 1;
    if (node->hard_linked)
        hash_insert(hard_links, &node->by_host_ino, hash_number(st->st_ino));
}

struct node *node_from_host(struct overlay *overlay, struct host_file *host, const struct stat *st)
{
    struct node *node = host && overlay->hard_links.count ? find_hard_link(overlay, st) : NULL;

    if (node) {
        host_put(host);
        inode_get(&node->inode);
        return node;
    }
    node = node_alloc(overlay, st->st_mode, host);
    if (!node) {
        host_put(host);
        return NULL;
    }

    ino_t spare = node->inode.ino + FIRST_INO_OVER_HOST;

    take_attributes(node, st);
    node->rebased = hash_find(&overlay->replaced, hash_number(st->st_ino), NULL);
    if (node->rebased)
        node->inode.ino = spare;
    if (host)
        node_index_links(node, st);
    return node;
}

bool node_recheck(struct node *node)
{
    struct stat st;

    if (!node->host || node_overlay(node)->host.public_only)
        return true;
    if (unlikely(node->contents.stands_in) && !node->changed)
        return call_hiding(node, stand_in_is_current, node);
    if (S_ISREG(node->inode.mode) && node->contents.copied)
        return node->changed; /* if not, it came from its backup */
    if (node->host->place) {  /* a pack never changes, though a directory under it may */
        if (node->host->base_mode)
            host_recheck(node->host, &st);
        return true;
    }
    if (!host_recheck(node->host, &st))
        return !node->host->gone;
    inode_outdate(&node->inode, ASPECT_ATTRIBUTES);
    if (S_ISREG(st.st_mode))
        contents_follow_host(node);
    if (!node->changed) {
        take_attributes(node, &st);
        if (S_ISLNK(st.st_mode))
            heap_free(TAKE(node->target));
    }
    return !node->host->gone;
}

void overlay_record(struct overlay *overlay, struct dentry *dentry)
{
    dentry_pin(dentry);
    if (!list_linked(&dentry->link))
        list_append(&overlay->changes, &dentry->link);
    if (overlay->writeback_ops)
        overlay->writeback_ops->recorded(overlay);
}

int dentry_sync(struct dentry *dentry)
{
    return call_writeback(dentry_node(dentry), fsync, dentry);
}

static void keep(struct dentry *dentry, bool other_names_change)
{
    struct inode *inode = dentry->inode;
    struct node *node = node_of(inode);

    node->changed = true;
    for (struct dentry *at = dentry; at->furniture; at = at->parent)
        at->furniture = false;
    call_writeback(node, dirty, node, other_names_change);
    if (dentry->entered || dentry->is_root)
        overlay_record(node_overlay(node), dentry);
    if (node->hard_linked && !node->kept && inode->nlink) {
        node->kept = true;
        inode_get(inode);
    }
}

void dentry_keep(struct dentry *dentry)
{
    keep(dentry, true);
}

void dentry_change(struct dentry *dentry, enum change change)
{
    struct inode *inode = dentry->inode;

    if (change == CHANGE_CONTENTS) {
        inode_outdate(inode, ASPECT_ATTRIBUTES);
        inode->mtime = inode->ctime = nanos_to_timespec(time_real());
    } else {
        inode_begin_change(inode);
    }
    keep(dentry, change != CHANGE_UNLINKED);
}

static bool is_after(struct timespec a, struct timespec b)
{
    return a.tv_sec > b.tv_sec || (a.tv_sec == b.tv_sec && a.tv_nsec > b.tv_nsec);
}

bool access_is_news(const struct file *file)
{
    const struct node *node = dentry_node(file->dentry);
    const struct inode *inode = &node->inode;

    /* Reading is no change, so an unchanged host file keeps the host's atime. */
    if (!node->changed || (file->flags & O_NOATIME) || file->mount->read_only)
        return false;
    return !is_after(inode->atime, inode->mtime) || !is_after(inode->atime, inode->ctime) ||
           inode->atime.tv_sec <= time_real() / SECOND - RELATIME_SECONDS;
}

void file_accessed(const struct file *file)
{
    if (!access_is_news(file))
        return;
    inode_outdate(file_inode(file), ASPECT_ATTRIBUTES);
    file_inode(file)->atime = nanos_to_timespec(time_real());
}

void node_drop_link(struct node *node)
{
    struct inode *inode = &node->inode;

    inode->nlink = S_ISDIR(inode->mode) || !inode->nlink ? 0 : inode->nlink - 1;
    if (node->kept && !inode->nlink) {
        node->kept = false;
        inode->refs--;
    }
}

void node_opened(struct file *file)
{
    identity_hold(dentry_node(file->dentry));
    if (++dentry_node(file->dentry)->inode.open_files == 2 && S_ISREG(file_inode(file)->mode))
        inode_outdate(file_inode(file), ASPECT_TERMS); /* the first is no longer the only one */
    inotify_report(file->dentry, IN_OPEN);
}

void node_closed(struct file *file)
{
    dentry_node(file->dentry)->inode.open_files--;
    identity_unhold(dentry_node(file->dentry));
    inotify_report(file->dentry, file_writable(file) ? IN_CLOSE_WRITE : IN_CLOSE_NOWRITE);
    inotify_report_if_gone(file->dentry->inode);
}
