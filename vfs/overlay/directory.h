/*
 * Directories of an overlay. Their entries are dentries: made in memory, cached from
 * the host, or whiteouts that hide a name of the host's.
 */
#pragma once

#include "vfs/overlay/node.h"

/* These are operations of the inode. */
MUST_CHECK int directory_lookup(struct dentry *dir, const char *name, bool to_change,
                                struct dentry **out);
void directory_prune(struct dentry *entry);
int directory_create(struct dentry *dir, const char *name, const struct inode_spec *spec,
                     struct dentry **out);
int directory_link(struct dentry *existing, struct dentry *dir, const char *name);
int directory_unlink(struct dentry *entry);
int directory_rename(struct dentry *entry, struct dentry *dir, const char *name,
                     struct dentry *target, bool exchange);
int directory_tmpfile(struct dentry *dir, const struct inode_spec *spec, struct dentry **out);
int directory_open(struct dentry *dir, int flags, struct file **out);

/* For walking a tree. Makes the entries all those that a listing would show. */
MUST_CHECK int directory_complete(struct dentry *dir);
/* The entry after `entry`, or with NULL the first; borrowed. It may have no inode yet. */
struct dentry *directory_next(struct dentry *dir, struct dentry *entry);
/* The entry after `at` in a walk of what is cached under `top`; one inside `at`, if it `enters`. */
struct dentry *directory_next_below(struct dentry *top, struct dentry *at, bool enters);
/* Is this entry left out of listings, as a secret? It may be looked up to find out.
 * True or false, unless it parks the call. */
int directory_unlists(struct dentry *entry, bool may_park);
MUST_CHECK int directory_find(struct dentry *dir, const char *name, bool may_park,
                              struct dentry **out);
MUST_CHECK int directory_resolve(struct dentry *entry);
/* Hides a name of the host's whose removal is already recorded. */
int directory_white_out(struct dentry *dir, const char *name);
/* The guest's directory has taken the place of the host's: whites out what is left in that. */
void directory_cover_host(struct dentry *dir);
/* The host has put something else at this name, since the guest changed it. */
void directory_yield(struct dentry *entry);

/* For boot: puts a new dentry in its parent for good, over any other. That counts as no change. */
void directory_furnish(struct dentry *entry);
