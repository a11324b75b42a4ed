#include "vfs/core/name_cache.h"

#include <errno.h>
#include <string.h>

#include "base/account.h"
#include "base/heap.h"
#include "vfs/core/version.h"

/* Idle names may take a sixteenth of the memory limit, reckoned at this much each. */
#define IDLE_BYTES_EACH 640
#define IDLE_MAX        ((uint64_t)256 * 1024)

static struct hash_table names;
static struct list idle;
static size_t idle_count;

struct dentry *dentry_new(struct dentry *parent, const char *name, struct inode *inode)
{
    size_t size = strlen(name) + 1;
    struct dentry *dentry =
        heap_alloc_pageable(offsetof(struct dentry, first_name) + MAX(size, 8), HEAP_HOT);

    if (!dentry)
        return NULL;
    dentry->refs = 1;
    dentry->parent = parent ? dentry_get(parent) : NULL;
    dentry->inode = inode ? inode_get(inode) : NULL;
    dentry->name = memcpy(dentry->first_name, name, size);
    return dentry;
}

struct dentry *dentry_get(struct dentry *dentry)
{
    if (dentry->refs++ == 0) {
        list_remove(&dentry->link);
        idle_count--;
    }
    return dentry;
}

static void free_name(struct dentry *dentry)
{
    if (dentry->name != dentry->first_name)
        heap_free(dentry->name);
}

void dentry_put(struct dentry *dentry)
{
    while (dentry && --dentry->refs == 0) {
        if (dentry->entered) {
            list_append(&idle, &dentry->link);
            idle_count++;
            return;
        }
        struct dentry *parent = dentry->parent;

        inode_put(dentry->inode);
        free_name(dentry);
        heap_free(dentry);
        dentry = parent;
    }
}

struct inode *dentry_inode(const struct dentry *dentry)
{
    return dentry->inode;
}

bool dentry_is_deleted(const struct dentry *dentry)
{
    return dentry->deleted;
}

static uint64_t hash_name(const struct dentry *parent, const char *name)
{
    return hash_bytes(name, strlen(name), (uintptr_t)parent);
}

struct dentry *dentry_cached(const struct dentry *parent, const char *name)
{
    hash_for_each_match(dentry, &names, hash_name(parent, name), struct dentry, by_name) {
        if (dentry->parent == parent && strcmp(dentry->name, name) == 0)
            return dentry;
    }
    return NULL;
}

void dentry_enter(struct dentry *dentry)
{
    hash_insert(&names, &dentry->by_name, hash_name(dentry->parent, dentry->name));
    dentry->entered = true;
}

void dentry_leave(struct dentry *dentry)
{
    /* Paths lead through these, to inodes that know nothing of it. */
    if (dentry->inode && (S_ISDIR(dentry->inode->mode) || S_ISLNK(dentry->inode->mode)))
        paths_outdate();
    hash_remove(&names, &dentry->by_name);
    dentry->entered = false;
    if (dentry->pinned) {
        dentry->pinned = false;
        dentry->refs--;
        list_remove(&dentry->link);
    }
}

void dentry_pin(struct dentry *dentry)
{
    if (!dentry->pinned)
        dentry_get(dentry);
    dentry->pinned = dentry->precious = true;
    while ((dentry = dentry->parent) && !dentry->precious)
        dentry->precious = true;
}

void dentry_rename(struct dentry *dentry, struct dentry *parent, char *name)
{
    struct dentry *old_parent = dentry->parent;

    free_name(dentry);
    dentry->name = name;
    dentry->parent = dentry_get(parent);
    dentry_put(old_parent);
}

void dentries_trim(void)
{
    while (idle_count > MIN(account_limit(ACCOUNT_MEMORY) / 16 / IDLE_BYTES_EACH, IDLE_MAX)) {
        struct dentry *entry = list_first(&idle, struct dentry, link);
        const struct inode *dir = entry->parent->inode;

        if (dir->fs->frozen) /* a walk of its directories may be half done */
            return;
        dir->ops->prune(dentry_get(entry));
    }
}

int dentry_splice(struct dentry *dir, const char *name, struct inode *inode, struct dentry **out)
{
    *out = dentry_new(dir, name, inode);
    inode_put(inode);
    return *out ? 0 : -ENOMEM;
}

struct dentry *dentry_hold(struct dentry *dentry, enum hold why)
{
    if (dentry && dentry->inode->ops->hold)
        dentry->inode->ops->hold(dentry->inode, why, 1);
    return dentry ? dentry_get(dentry) : NULL;
}

void dentry_unhold(struct dentry *dentry, enum hold why)
{
    if (dentry && dentry->inode->ops->hold)
        dentry->inode->ops->hold(dentry->inode, why, -1);
    dentry_put(dentry);
}

struct dentry *dentry_unlinked(const char *name, struct inode *inode)
{
    return dentry_new(NULL, name, inode);
}

struct dentry *dentry_anonymous(struct filesystem *fs, const char *label, mode_t mode)
{
    static const struct inode_ops ops;
    struct inode *inode = heap_new(struct inode);
    struct dentry *dentry;

    if (!inode)
        return NULL;
    inode_init(inode, &ops, fs, mode);
    if (dentry_splice(NULL, label, inode, &dentry) == 0)
        dentry->anonymous = true;
    return dentry;
}

bool dentry_is_within(const struct dentry *dentry, const struct dentry *ancestor)
{
    while (dentry && dentry != ancestor)
        dentry = dentry->parent;
    return dentry != NULL;
}
