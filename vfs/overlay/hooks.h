/*
 * What an overlay tells the two things that a share may add to it: the tracking of its changes, for
 * writing them back, and the hiding of secrets. Each is a table with no empty slot, and has state
 * of its own for each node, which an overlay without the table never allocates.
 */
#pragma once

#include "vfs/overlay/node.h"

enum edit {
    EDIT_WRITE,    /* from `start` to `end` */
    EDIT_APPEND,   /* likewise */
    EDIT_TRUNCATE, /* to `end` */
    EDIT_EXTEND,   /* to at least `end` */
};

struct writeback_ops {
    struct node_writeback *(*alloc)(void); /* NULL without memory */
    void (*release)(struct node *node);

    /* What the host has. */
    void (*admit)(struct dentry *entry);                      /* it has just been found there */
    void (*revalidate)(struct dentry *entry);                 /* it is being used */
    void (*restat)(struct node *node, const struct stat *st); /* it takes these attributes */
    /* The guest made the directory `node`, and the host has made `found` under the same name. */
    void (*join)(struct node *node, const struct node *found);

    /* Does this directory show what the host puts in it, even where the guest removed that name? */
    bool (*yields)(const struct dentry *dir);
    bool (*lift_whiteout)(struct dentry *whiteout); /* in one that does; true if it has gone */
    void (*directory_changed)(struct dentry *dir);  /* on the host */

    /* What the guest learns of it. */
    int (*open)(struct dentry *entry); /* to read; 0, or it parks the call */
    void (*read)(struct dentry *entry);
    bool (*awaits_read)(const struct node *node); /* would a read be news? */
    void (*saw)(struct node *node);               /* the host's present version, by other means */

    /* What the guest changes. */
    void (*dirty)(struct node *node, bool under_all_names);
    void (*recorded)(struct overlay *overlay); /* something is on its list of changes */
    /* Before a name in `dir` changes, to that of `moved` unless it is NULL. 0, or it parks the
     * call. */
    int (*names_begin)(struct dentry *dir, struct dentry *moved);
    /* A new file, whose maker would as soon have opened one that the host has just made. */
    void (*created)(struct node *node);
    /* Before `entry` leaves its place, which it then need not do. 0 or -ENOMEM. */
    int (*depart)(struct dentry *entry);
    void (*arrive)(struct dentry *entry); /* the guest has put it where it is */
    /* `heir` replaces a file that the guest has moved, as an editor's draft does. */
    void (*inherit)(struct node *heir, struct node *moved);
    /* Before a change at offsets up to `end`, unless it appends. 0 or -ENOMEM. */
    int (*write_begin)(struct dentry *entry, off_t end);
    /* Before each change of a file, of whose present bytes only `keep` matter. */
    void (*copy_up)(struct dentry *entry, off_t keep, bool appends);
    void (*write_end)(struct node *node, enum edit edit, off_t start, off_t end);
    int (*mkwrite)(struct node *node); /* before each mapping that can be written */
    int (*fsync)(struct dentry *entry);
};

struct hiding_ops {
    size_t state_size; /* of a struct node_hiding, which starts as zeroes */
    /* It has just been found on the host. 0, or it parks the call, and the node is dropped. */
    int (*admit)(struct dentry *entry, bool may_park);
    /* As for write-back. False if the two must stay apart. */
    bool (*join)(struct node *node, const struct node *found);
    /* The host now has what the guest made at `entry`, which is not to be hidden from it. */
    void (*adopt)(struct dentry *entry);
    int (*vet)(struct node *node, bool may_park); /* see node_vet */
    /* Is the host's file still the one that the stand-in was made for? */
    bool (*stand_in_is_current)(struct node *node);
    /* Could the lookup of a name that has only been listed find a secret? */
    bool (*may_be_secret)(const struct dentry *entry);
    /* Might a file of this name in a directory of the host's have been one? It has gone again. */
    bool (*name_is_telling)(const struct node *dir, const char *name, bool is_directory);
    void (*refused)(const struct dentry *entry); /* the guest could not open it */
    /* It is watched, so what the host changes will be read in a hurry. Does the slow part now. */
    void (*prepare)(struct node *node);
};

/* Each calls an operation if `node` has that state, and otherwise yields 0. */
#define call_writeback(node, op, ...) call_hook_(node, writeback, op(__VA_ARGS__))
#define call_hiding(node, op, ...)    call_hook_(node, hiding, op(__VA_ARGS__))

#define call_hook_(node, kind, call)                                                               \
    ((node)->kind ? node_overlay(node)->kind##_ops->call                                           \
                  : (typeof(node_overlay(node)->kind##_ops->call))0)
