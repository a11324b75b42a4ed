/*
 * Directories of the layered file system. Their entries are dentries: made in memory, cached from
 * the host, or whiteouts that hide a name of the host's.
 *
 * The caller has checked permissions, types and mounts, and holds a reference to each argument.
 * A change that fails has changed nothing.
 */
#pragma once

#include "vfs/overlay/node.h"

/* A new reference, or -ENOENT. */
MUST_CHECK int directory_find(struct dentry *dir, const char *name, struct dentry **out);
/* 0, -ENOTEMPTY, or the host's error. */
MUST_CHECK int directory_check_empty(struct dentry *dir);
MUST_CHECK int directory_open(struct dentry *dir, int flags, struct file **out);

/* Could the open directory be listed unasked, in little time and without changing its atime? */
bool directory_is_cheap_to_list(const struct file *file);

/* Links `node` under a name that is free. `out` may be NULL. */
MUST_CHECK int directory_add(struct dentry *dir, const char *name, struct node *node,
                             struct dentry **out);
MUST_CHECK int directory_remove(struct dentry *entry);
/* Replaces whatever has that name. */
MUST_CHECK int directory_move(struct dentry *entry, struct dentry *dir, const char *name);
MUST_CHECK int directory_exchange(struct dentry *a, struct dentry *b);

/* For walking a tree. Makes the entries all those that a listing would show. */
MUST_CHECK int directory_complete(struct dentry *dir);
/* The entry after `entry`, or with NULL the first; borrowed. It may have no inode yet. */
struct dentry *directory_next(struct dentry *dir, struct dentry *entry);
/* The entry after `at` in a walk of what is cached under `top`; one inside `at`, if it `enters`. */
struct dentry *directory_next_below(struct dentry *top, struct dentry *at, bool enters);
/* Is this entry left out of listings, as a secret? It may be looked up to find out. */
bool directory_unlists(struct dentry *entry);
MUST_CHECK int directory_resolve(struct dentry *entry);
/* Hides a name of the host's whose removal is already recorded. */
void directory_white_out(struct dentry *entry);
/* Drops a whiteout that has nothing left to hide. */
void directory_forget(struct dentry *entry);
/* The guest's directory has taken the place of the host's: whites out what is left in that. */
void directory_cover_host(struct dentry *dir);
/* The host has put something else at this name, since the guest changed it. */
void directory_yield(struct dentry *entry);

/* For boot: puts a new dentry in its parent for good, over any other. That counts as no change. */
void directory_furnish(struct dentry *entry);

/* Forgets idle names while there are too many. No idle dentry may be borrowed across this. */
void directories_trim(void);
