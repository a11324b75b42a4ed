/*
 * The inside of a dentry, and the table that finds one by its parent and name. Private to the file
 * system.
 *
 * A dentry holds its parent. One that is in the table and has no reference is idle: it only
 * remembers what the host said, and may be forgotten. What exists nowhere else (a file in memory,
 * a whiteout, a mount point) is pinned, and so keeps its ancestors.
 */
#pragma once

#include "base/hash.h"
#include "vfs/core/dentry.h"

struct dentry {
    unsigned refs;
    bool entered;   /* it is in the table */
    bool pinned;    /* it holds a reference to itself, until it leaves the table */
    bool precious;  /* it, or something below it, has been pinned */
    bool is_root;   /* of its file system */
    bool deleted;   /* its name is gone */
    bool anonymous; /* its name is only a label */
    struct inode *inode;
    struct dentry *parent; /* NULL for a root, and for what was never in a directory */
    struct mount *mounts;  /* that cover it, by their `next_here` */
    char *name;            /* a root's is only for messages */
    struct hash_node by_name;
    struct list link; /* on the idle list; or, if pinned, on its overlay's `changes` */

    /* Kept by a file system that caches its names here. */
    RB_ENTRY(dentry) by_position;
    off_t position;
    ino_t listed_ino;
    unsigned char listed_type; /* with no inode: a DT_* if it has yet to be looked up, else 0 */
    bool covers_host;          /* the parent's host directory has this name */
    bool fills_gap;            /* it had no such name when the guest put this here */
    bool original;             /* it names what the host has there; see writeback.h */
    bool placed;               /* the guest has put it, or a directory above it, where it is */
    bool furniture;            /* made at boot in a home, and nothing in it has changed since */
    bool unconfirmed;          /* the host's listing has yet to show it */
    bool spared;               /* held for a listing that is in progress */

    char first_name[];
};

/* Takes references to `parent` and `inode`; either may be NULL. Not yet in the table. */
MUST_CHECK struct dentry *dentry_new(struct dentry *parent, const char *name, struct inode *inode);

/* Borrowed, and possibly idle; NULL if the table has no such name. */
struct dentry *dentry_cached(const struct dentry *parent, const char *name);

/* The caller holds a reference across each of these. */
void dentry_enter(struct dentry *dentry);
void dentry_leave(struct dentry *dentry);
void dentry_pin(struct dentry *dentry);
/* For a dentry that is out of the table. Takes over `name`, which is on the heap. */
void dentry_rename(struct dentry *dentry, struct dentry *parent, char *name);

/* Forgets idle names while there are too many. No idle dentry may be borrowed across this. */
void dentries_trim(void);
