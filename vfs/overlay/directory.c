/*
 * Keeps a directory's entries in step with the host's. An entry that only remembers what the host
 * said is checked whenever it is used, and dropped once it is untrue. A pinned one is the guest's.
 */
#include "vfs/overlay/directory.h"

#include <dirent.h>
#include <errno.h>

#include "base/call.h"
#include "vfs/core/version.h"
#include "vfs/host/stacked.h"
#include "vfs/overlay/hooks.h"
#include "vfs/overlay/identity.h"
#include "vfs/overlay/listing.h"

/* Asks the host about an entry that has no inode. It is left absent if the host has none. */
static int look_up(struct dentry *entry, bool may_park)
{
    struct node *dir = dentry_node(entry->parent);
    struct host_file *host;
    struct stat st;
    int error = stacked_lookup(dir->host, entry->name, &host, &st);

    if (error)
        return error;

    struct node *node = node_from_host(node_overlay(dir), host, &st);

    if (!node)
        return -ENOMEM;
    entry->inode = &node->inode;
    if ((error = call_hiding(node, admit, entry, may_park))) {
        inode_put(TAKE(entry->inode));
        return error;
    }
    entry->original = entry->covers_host = true;
    call_writeback(node, admit, entry);
    entry_unspare(entry);
    return 0;
}

static int resolve(struct dentry *entry, bool may_park)
{
    int error = entry->inode ? 0 : look_up(entry, may_park);

    if (!error)
        call_writeback(dentry_node(entry), revalidate, entry);
    return error;
}

int directory_resolve(struct dentry *entry)
{
    return resolve(entry, false);
}

int directory_unlists(struct dentry *entry, bool may_park)
{
    if (entry->mounts)
        return false;
    if (!entry->inode && entry->listed_type != DT_LNK &&
        call_hiding(dentry_node(entry->parent), may_be_secret, entry)) {
        int error = resolve(entry, may_park);

        if (call_is_wait(error))
            return error;
    }
    return entry->inode && dentry_node(entry)->secret && !S_ISLNK(entry->inode->mode);
}

static bool yields_to_host(const struct dentry *dir)
{
    return call_writeback(dentry_node(dir), yields, dir);
}

static void join(struct dentry *dir, struct node *found)
{
    struct node *node = dentry_node(dir);

    if (!S_ISDIR(found->inode.mode) || !found->host || found->inode.withheld ||
        (node->hiding && !call_hiding(node, join, node, found)))
        return;
    identity_set_host(node, host_get(found->host));
    inode_outdate(&node->inode, ASPECT_ATTRIBUTES);
    dir->original = dir->covers_host = node->rebased = true;
    dir->placed = false;
    call_writeback(node, join, node, found);
    if (!node->chmodded)
        node->inode.mode = found->inode.mode;
}

/* The guest has made `dir`. If the host has since made one of that name too, they are the same. */
static void join_host(struct dentry *dir)
{
    struct node *node = dentry_node(dir), *parent = dentry_node(dir->parent);

    if (!parent->host || node_overlay(node)->host.public_only || !node_recheck(parent) ||
        node->directory.host_id == parent->host->id)
        return;
    node->directory.host_id = parent->host->id;

    AUTO_DENTRY struct dentry *probe = dentry_new(dir->parent, dir->name, NULL);

    if (probe && identity_is_in_place(dir->parent) && look_up(probe, false) == 0)
        join(dir, dentry_node(probe));
}

/* If the host's directory has changed, forgets which names it lacked. */
static void catch_up(struct dentry *dir)
{
    struct node *node = dentry_node(dir);
    struct dentry *entry, *next;

    if (!node->host && dir->entered && (dir->fills_gap || yields_to_host(dir)))
        join_host(dir);
    node_recheck(node);
    if (!node->host || node->host->frozen || dir->deleted ||
        node->directory.host_id == node->host->id)
        return;
    /* In a home another run may change it again at once, and a lock may say that it has. */
    bool is_unsure = node_overlay(node)->host.is_home && host_is_racy(node->host);

    node->directory.host_id = is_unsure ? 0 : node->host->id;
    node->directory.complete = false;
    RB_FOREACH_SAFE(entry, entry_tree, &node->directory.entries, next) {
        if (entry_exists(entry))
            break;
        if (!entry->pinned)
            entry_detach(entry);
    }
    call_writeback(node, directory_changed, dir);
}

static bool is_current(struct dentry *entry)
{
    if (!entry->inode || entry->mounts)
        return true;
    call_writeback(dentry_node(entry), revalidate, entry);
    if (node_recheck(dentry_node(entry)))
        return true;
    /* What the guest has written there is shown in the host's new directory of that name. */
    if (entry->precious && !entry->placed && S_ISDIR(entry->inode->mode))
        host_revive(dentry_node(entry)->host);
    return identity_outlives_name(entry);
}

/* The first entry of a directory in which something may be pinned, or NULL. */
static struct dentry *first_held_in(struct dentry *dir)
{
    bool may_hold = dir->precious && dir->inode && S_ISDIR(dir->inode->mode);

    return may_hold ? RB_ROOT(&directory_of(dir)->entries) : NULL;
}

/* The host has taken the name away, and so all those below it. */
static void forget_removed(struct dentry *top)
{
    for (struct dentry *at = top, *next; at; at = next) {
        if ((next = first_held_in(at)))
            continue;
        next = at == top ? NULL : at->parent;
        if (at->inode && dentry_node(at)->changed)
            node_drop_link(dentry_node(at));
        entry_detach(at);
    }
}

void directory_yield(struct dentry *entry)
{
    directory_of(entry->parent)->complete = false;
    inode_outdate(entry->parent->inode, ASPECT_ATTRIBUTES);
    forget_removed(entry);
}

int directory_find(struct dentry *dir, const char *name, bool may_park, struct dentry **out)
{
    catch_up(dir);

    struct dentry *cached = dentry_cached(dir, name);

    if (cached && !entry_exists(cached)) {
        if (!cached->pinned || !yields_to_host(dir) ||
            !call_writeback(dentry_node(dir), lift_whiteout, cached))
            return -ENOENT;
        cached = NULL;
    } else if (cached && !is_current(cached)) {
        forget_removed(TAKE(cached));
    } else if (!cached && directory_of(dir)->complete) {
        return -ENOENT;
    }

    AUTO_DENTRY struct dentry *entry = cached ? dentry_get(cached) : dentry_new(dir, name, NULL);
    int error = entry ? resolve(entry, may_park) : -ENOMEM;

    if (cached && error == -ENOENT)
        entry_detach(entry);
    else if (!cached && (!error || error == -ENOENT))
        entry_attach(entry, 0);
    if (!error)
        *out = TAKE(entry);
    return error;
}

int directory_lookup(struct dentry *dir, const char *name, bool to_change, struct dentry **out)
{
    struct node *node = dentry_node(dir);

    /* On a share that is written through, a change must start from the host as it is now. */
    if (unlikely(to_change && node_overlay(node)->writes_through && node->host)) {
        const struct dentry *entry = dentry_cached(dir, name);
        host_expire_one(node->host);
        if (entry && entry->inode && !entry->mounts && dentry_node(entry)->host)
            host_expire_one(dentry_node(entry)->host);
    }
    return directory_find(dir, name, true, out);
}

static int add_listed(void *context, const char *name, ino_t ino, unsigned char type)
{
    struct dentry *dir = context;
    struct dentry *entry = dentry_cached(dir, name);

    if (!entry) {
        entry = dentry_new(dir, name, NULL);
        if (!entry)
            return -ENOMEM;
        entry_attach(entry, 0);
        dentry_put(entry);
    } else if (!entry_exists(entry) && entry->pinned) {
        return 0; /* whited out */
    }
    if (!entry_exists(entry) || !directory_of(dir)->listers)
        entry_move_to_end(entry);
    entry->unconfirmed = false;
    entry->covers_host = true;
    entry->listed_ino = ino;
    entry->listed_type = type;
    return 0;
}

static void lift_whiteouts(struct dentry *dir)
{
    struct dentry *entry = RB_MIN(entry_tree, &directory_of(dir)->entries), *next;

    if (!entry || entry_exists(entry) || !yields_to_host(dir))
        return;
    for (; entry && !entry_exists(entry); entry = next) {
        next = RB_NEXT(entry_tree, NULL, entry);
        if (entry->pinned)
            call_writeback(dentry_node(dir), lift_whiteout, entry);
    }
}

/* Makes the entries those of the host, as the guest has changed them. */
int directory_complete(struct dentry *dir)
{
    struct node *node = dentry_node(dir);
    struct dentry *entry, *next;

    catch_up(dir);
    lift_whiteouts(dir);
    if (node->directory.complete)
        return 0;
    RB_FOREACH(entry, entry_tree, &node->directory.entries)
        entry->unconfirmed = true;

    int error = stacked_list(node->host, add_listed, dir);

    if (error && error != -ENOENT)
        return error;
    RB_FOREACH_SAFE(entry, entry_tree, &node->directory.entries, next) {
        if (entry->unconfirmed && !identity_outlives_name(entry))
            forget_removed(entry);
    }
    node->directory.complete = true;
    return 0;
}

static int cover_listed(void *context, const char *name, ino_t ino, unsigned char type)
{
    struct dentry *dir = context, *entry = dentry_cached(dir, name);

    if (entry && entry_exists(entry)) {
        entry->covers_host = true;
        entry->fills_gap = false;
        return 0;
    }
    return entry && entry->pinned ? 0 : directory_white_out(dir, name);
}

void directory_cover_host(struct dentry *dir)
{
    if (directory_of(dir)->complete)
        (void)!stacked_list(dentry_node(dir)->host, cover_listed, dir);
}
