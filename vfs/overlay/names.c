/* The guest's changes to a directory's names. A name of the host's that goes leaves a whiteout. */
#include <errno.h>
#include <stdio.h>

#include "base/heap.h"
#include "vfs/core/version.h"
#include "vfs/data/slabs.h"
#include "vfs/overlay/hooks.h"
#include "vfs/overlay/identity.h"
#include "vfs/overlay/listing.h"

/* 0 unless it is a directory; then 0, -ENOTEMPTY, or the host's error. */
static int check_empty(struct dentry *dir)
{
    if (!S_ISDIR(dir->inode->mode))
        return 0;

    int error = directory_complete(dir);
    struct dentry *entry = error ? NULL : directory_next(dir, NULL);

    /* What is hidden goes with its directory here, and stays on the host. */
    while (entry && !entry->precious && directory_unlists(entry, false))
        entry = directory_next(dir, entry);
    return entry ? -ENOTEMPTY : error;
}

/* A directory's link count includes the ".." of each directory in it, if the host's does. */
static void count_subdirectory(const struct dentry *entry, int delta)
{
    struct inode *dir = entry->parent->inode;

    if (entry->inode && S_ISDIR(entry->inode->mode) && dir->nlink >= (delta < 0 ? 3 : 2))
        dir->nlink += delta;
}

/* A name in a directory, apart from what it names. */
struct slot {
    off_t position; /* 0 if nothing was listed there */
    bool covers_host;
};

/* Every change of a directory's names is a vacate, an occupy, or one after the other. */
static struct slot vacate(struct dentry *entry)
{
    if (!entry)
        return (struct slot){0};

    struct slot slot = {.position = MAX(entry->position, 0), .covers_host = entry->covers_host};

    count_subdirectory(entry, -1);
    entry_detach(entry);
    return slot;
}

static void occupy(struct dentry *entry, struct slot slot)
{
    entry->covers_host = slot.covers_host;
    entry_attach(entry, entry->inode ? slot.position : 0);
    count_subdirectory(entry, 1);
    dentry_pin(entry);
}

static void occupy_as_change(struct dentry *entry, struct slot slot)
{
    inode_outdate(entry->parent->inode, ASPECT_ATTRIBUTES);
    occupy(entry, slot);
    entry->fills_gap = !slot.covers_host;
    call_writeback(dentry_node(entry), arrive, entry);
    dentry_change(entry->parent, CHANGE_CONTENTS);
    dentry_change(entry, CHANGE_ATTRIBUTES);
}

void directory_furnish(struct dentry *entry)
{
    occupy(entry, vacate(dentry_cached(entry->parent, entry->name)));
    entry->original = !dentry_node(entry)->writeback;
    entry->furniture = node_overlay(dentry_node(entry))->host.is_home;
    entry->fills_gap = entry->furniture && !entry->covers_host;
}

/* Names leave room for processes, as data does. One that has spilled takes none. */
static struct dentry *new_entry(struct dentry *dir, const char *name, struct node *node)
{
    bool spills = node_overlay(node)->quota.spills;

    for (int tries = 0; tries < 2; tries++) {
        AUTO_DENTRY struct dentry *entry = dentry_new(dir, name, &node->inode);

        if (entry && ((spills && heap_is_paged(entry)) || quota_memory_fits(1)))
            return TAKE(entry);
        if (!spills || !slabs_take_all())
            break;
    }
    return NULL;
}

static int refuse_name(const struct dentry *dir)
{
    return (int)quota_explain(&node_overlay(dentry_node(dir))->quota, -ENOSPC);
}

/* Links `node` under a name that is free. `out` may be NULL. */
static int add(struct dentry *dir, const char *name, struct node *node, struct dentry **out)
{
    AUTO_DENTRY struct dentry *entry = new_entry(dir, name, node);

    if (!entry)
        return refuse_name(dir);
    node->inode.nlink++;
    occupy_as_change(entry, vacate(dentry_cached(dir, name)));
    identity_on_link(entry);
    if (out)
        *out = TAKE(entry);
    return 0;
}

static int names_begin(struct dentry *dir, struct dentry *moved)
{
    return call_writeback(dentry_node(dir), names_begin, dir, moved);
}

int directory_create(struct dentry *dir, const char *name, const struct inode_spec *spec,
                     struct dentry **out)
{
    bool is_stored = S_ISREG(spec->mode) || S_ISDIR(spec->mode) || S_ISLNK(spec->mode);
    int wait = is_stored ? names_begin(dir, NULL) : 0;

    if (wait)
        return wait;

    AUTO_NODE struct node *node = node_new(node_overlay(dentry_node(dir)), spec);

    if (node && spec->may_exist)
        call_writeback(node, created, node);
    return node ? add(dir, name, node, out) : refuse_name(dir);
}

int directory_tmpfile(struct dentry *dir, const struct inode_spec *spec, struct dentry **out)
{
    AUTO_NODE struct node *node = node_new(node_overlay(dentry_node(dir)), spec);
    char name[32];

    if (!node)
        return -ENOSPC;
    (void)snprintf(name, sizeof name, "#%lu", node->inode.ino);
    if (!(*out = dentry_new(dir, name, &node->inode)))
        return -ENOMEM;
    (*out)->deleted = true;
    return 0;
}

int directory_link(struct dentry *existing, struct dentry *dir, const char *name)
{
    int wait = names_begin(dir, NULL);

    if (wait)
        return wait;
    /* The old name must be kept too, or the host's file would come back under it as another. */
    dentry_keep(existing);
    return add(dir, name, dentry_node(existing), NULL);
}

/* Comes before `entry` leaves its place; it may be NULL. 0 or -ENOMEM. */
static int depart(struct dentry *entry)
{
    struct node *node = entry && entry->inode ? dentry_node(entry) : NULL;

    if (!node)
        return 0;
    if (entry->original && node_vet(node) == -ENOMEM)
        return -ENOMEM;
    return call_writeback(node, depart, entry);
}

static void occupy_as_whiteout(struct dentry *whiteout, struct dentry *entry)
{
    vacate(entry);
    occupy(whiteout, (struct slot){.covers_host = true});
    overlay_record(node_overlay(dentry_node(whiteout->parent)), whiteout);
}

/* Takes an entry out of its directory, and leaves a whiteout if the host has the name. */
static int take_out(struct dentry *entry)
{
    struct dentry *dir = entry->parent;
    AUTO_DENTRY struct dentry *whiteout = NULL;

    if ((entry->covers_host && !(whiteout = dentry_new(dir, entry->name, NULL))) || depart(entry))
        return -ENOMEM;
    dentry_change(dir, CHANGE_CONTENTS);
    if (whiteout)
        occupy_as_whiteout(whiteout, entry);
    else
        vacate(entry);
    return 0;
}

int directory_white_out(struct dentry *dir, const char *name)
{
    AUTO_DENTRY struct dentry *whiteout = dentry_new(dir, name, NULL);

    if (whiteout)
        occupy_as_whiteout(whiteout, dentry_cached(dir, name));
    return whiteout ? 0 : -ENOMEM;
}

/* The entry is out of its directory for good. */
static void bury(struct dentry *entry)
{
    entry->deleted = true;
    dentry_change(entry, CHANGE_UNLINKED);
    node_drop_link(dentry_node(entry));
    identity_on_unlink(entry);
    while (S_ISDIR(entry->inode->mode) && !RB_EMPTY(&directory_of(entry)->entries))
        entry_detach(RB_ROOT(&directory_of(entry)->entries));
}

int directory_unlink(struct dentry *entry)
{
    int error = names_begin(entry->parent, NULL) ?: check_empty(entry) ?: take_out(entry);

    if (!error)
        bury(entry);
    return error;
}

static int move(struct dentry *entry, struct dentry *dir, const char *name)
{
    AUTO_FREE char *new_name = heap_strdup(name);
    struct dentry *target = dentry_cached(dir, name);
    bool was_moved = target && target->inode && !identity_is_in_place(target);
    int error = new_name ? depart(target) ?: take_out(entry) : -ENOMEM;

    if (error)
        return error;

    struct dentry *old = dentry_cached(dir, name);
    AUTO_DENTRY struct dentry *replaced = old && old->inode ? dentry_get(old) : NULL;
    struct slot slot = vacate(old);

    if (replaced && was_moved)
        call_writeback(dentry_node(entry), inherit, dentry_node(entry), dentry_node(replaced));
    if (replaced)
        bury(replaced);
    dentry_rename(entry, dir, TAKE(new_name));
    occupy_as_change(entry, slot);
    identity_on_move(entry);
    return 0;
}

static int swap(struct dentry *a, struct dentry *b)
{
    AUTO_FREE char *a_name = heap_strdup(a->name);
    AUTO_FREE char *b_name = heap_strdup(b->name);
    AUTO_DENTRY struct dentry *a_dir = dentry_get(a->parent);

    if (!a_name || !b_name || depart(a) || depart(b))
        return -ENOMEM;

    struct slot a_slot = vacate(a);
    struct slot b_slot = vacate(b);

    dentry_rename(a, b->parent, TAKE(b_name));
    dentry_rename(b, a_dir, TAKE(a_name));
    occupy_as_change(a, b_slot);
    occupy_as_change(b, a_slot);
    identity_on_move(a);
    identity_on_move(b);
    return 0;
}

int directory_rename(struct dentry *entry, struct dentry *dir, const char *name,
                     struct dentry *target, bool exchange)
{
    int wait = names_begin(dir, entry);

    if (wait || exchange)
        return wait ?: swap(entry, target);
    return (target ? check_empty(target) : 0) ?: move(entry, dir, name);
}
