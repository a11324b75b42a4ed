#include "vfs/overlay/identity.h"

#include <string.h>

#include "vfs/core/version.h"
#include "vfs/overlay/directory.h"
#include "vfs/overlay/host_events.h"

/* How much of a moved directory is frozen. The move waits while the host is read. */
#define FROZEN_ENTRIES_MAX 16384

/* The system directories are taken not to change, and are spared host calls on that account. */
static bool is_shared(const struct node *node)
{
    return !node_overlay(node)->host.public_only;
}

/* Does the node still depend on a file that the user may change? */
static bool is_exposed(const struct node *node)
{
    return node->host && !node->host->place && is_shared(node) && !node->inode.withheld &&
           !(S_ISREG(node->inode.mode) && node->contents.copied);
}

static bool keeps_host(const struct node *node)
{
    return node->host &&
           (S_ISREG(node->inode.mode) || (S_ISDIR(node->inode.mode) && is_shared(node)));
}

void identity_hold(struct node *node)
{
    if (node->holds++ == 0 && keeps_host(node))
        host_keep(node->host, is_exposed(node));
}

void identity_unhold(struct node *node)
{
    if (--node->holds == 0 && keeps_host(node))
        host_let_go(node->host);
}

void identity_set_host(struct node *node, struct host_file *host)
{
    struct host_file *old = node->host;

    inode_outdate(&node->inode, ASPECT_TERMS);
    node->host = host;
    if (old && old->ino != host->ino && !node->replaced) {
        hash_insert(&node_overlay(node)->replaced, &node->by_number, hash_number(node->inode.ino));
        node->replaced = true;
    }
    if (S_ISREG(node->inode.mode))
        node->contents.host_mtime = host->mtime;
    if (node->holds && keeps_host(node)) {
        host_keep(host, is_exposed(node));
        host_let_go(old);
    }
    host_put(old);
    host_events_reconsider(&node->inode);
}

static void hold_for_name(struct node *node)
{
    if (!node->held_for_name)
        identity_hold(node);
    node->held_for_name = true;
}

void identity_release(struct node *node)
{
    if (node->held_for_name)
        identity_unhold(node);
    node->held_for_name = false;
    if (node->host)
        host_thaw(node->host);
}

/* Not if the host is about to lose the name too, or has another for the same file. */
static bool may_freeze(const struct node *node)
{
    return is_exposed(node) && !node_overlay(node)->writes_through && !node->hard_linked;
}

static void freeze_file(struct node *node)
{
    char first;

    if (!may_freeze(node) || node->host->frozen || node_vet(node) || !is_exposed(node))
        return;
    if (S_ISLNK(node->inode.mode) && node->inode.ops->readlink(&node->inode, &first, 1) < 0)
        return;
    inode_outdate(&node->inode, ASPECT_TERMS);
    host_freeze(node->host);
}

/* True if it is a directory whose entries are to be frozen too. */
static bool freeze_entry(struct dentry *entry)
{
    if (entry->mounts || directory_resolve(entry))
        return false;

    struct node *node = dentry_node(entry);

    entry->placed = true;
    if (!S_ISDIR(node->inode.mode))
        freeze_file(node);
    /* As a change, it stays cached until the host has caught up. */
    if (!node->secret)
        overlay_record(node_overlay(node), entry);
    if (!is_exposed(node))
        return false;
    if (!node->host->frozen)
        hold_for_name(node);
    return S_ISDIR(node->inode.mode) && may_freeze(node) && !node->host->frozen &&
           directory_complete(entry) == 0;
}

static void freeze_tree(struct dentry *top)
{
    struct dentry *at = top;

    for (int left = FROZEN_ENTRIES_MAX; at && left; left--) {
        bool enters = freeze_entry(at);

        if (enters)
            host_freeze(dentry_node(at)->host);
        at = directory_next_below(top, at, enters);
    }
    /* The directories that were left half done must still ask the host for the rest. */
    for (; at && at != top; at = at->parent)
        host_thaw(dentry_node(at->parent)->host);
}

bool identity_is_at_origin(const struct dentry *entry)
{
    const struct host_file *host = entry->inode ? dentry_node(entry)->host : NULL;

    return host && !entry->mounts && host->parent == dentry_node(entry->parent)->host &&
           strcmp(host->name, entry->name) == 0;
}

static void thaw_tree(struct dentry *top)
{
    for (struct dentry *at = top; at;) {
        bool is_back = identity_is_at_origin(at), enters = is_back && S_ISDIR(at->inode->mode);

        at->placed &= !is_back;
        if (enters || (is_back && (at->inode->nlink == 1 || dentry_node(at)->hard_linked)))
            identity_release(dentry_node(at));
        at = directory_next_below(top, at, enters);
    }
}

bool identity_is_in_place(const struct dentry *entry)
{
    while (!entry->is_root && entry->original && !entry->placed)
        entry = entry->parent;
    return entry->is_root;
}

void identity_on_link(struct dentry *entry)
{
    entry->placed = true;
    if (is_exposed(dentry_node(entry)))
        hold_for_name(dentry_node(entry));
}

void identity_on_unlink(struct dentry *entry)
{
    struct node *node = dentry_node(entry);

    if (!S_ISDIR(node->inode.mode) && !entry->placed &&
        (node->inode.nlink || node->inode.open_files))
        freeze_file(node);
}

void identity_on_move(struct dentry *entry)
{
    bool was_link = entry->placed && !S_ISDIR(entry->inode->mode) && entry->inode->nlink > 1;

    if (identity_is_at_origin(entry) && !entry->parent->placed)
        thaw_tree(entry);
    else if (!was_link)
        freeze_tree(entry);
}

void identity_settle(struct dentry *entry)
{
    for (const struct dentry *at = entry; !at->is_root; at = at->parent) {
        if (!at->original)
            return;
    }
    entry->placed = false;
    identity_release(dentry_node(entry));
}

static bool file_outlives_name(const struct dentry *entry)
{
    const struct node *node = dentry_node(entry);

    /* What was only given another mode or time goes with the host's file, as it would on Linux. */
    return !is_exposed(node) || node->hard_linked || !identity_is_in_place(entry);
}

/* Is anything there that the host has never had? */
static bool holds_guests_own(struct dentry *top)
{
    for (struct dentry *at = top; at;) {
        bool is_directory = at->inode && S_ISDIR(at->inode->mode);

        if (at->precious &&
            (at->mounts || !at->original || (!is_directory && file_outlives_name(at))))
            return true;
        at = directory_next_below(top, at, at->precious && is_directory);
    }
    return false;
}

bool identity_outlives_name(const struct dentry *entry)
{
    if (!entry->precious || !entry->inode || entry->is_root || entry->mounts)
        return entry->precious;
    if (!S_ISDIR(entry->inode->mode))
        return file_outlives_name(entry);
    /* In a home it may be a lock, which another run has broken. */
    return !node_overlay(dentry_node(entry))->host.is_home ||
           holds_guests_own((struct dentry *)entry);
}
