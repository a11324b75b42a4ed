/*
 * The overlay file system: memory, which takes every write, over an optional host directory. With
 * none, it is the guest's tmpfs.
 *
 * A node is an inode of it. One that came from the host keeps its number and its place there for
 * life; its attributes are always the node's own, so only a write copies its data up.
 *
 * It knows neither how changes reach the host nor which files are secrets: see hooks.h.
 */
#pragma once

#include "vfs/core/name_cache.h"
#include "vfs/data/blocks.h"
#include "vfs/host/host.h"
#include "vfs/overlay/underlay.h"

#define OVERLAY_DEVICES_MAX 16

struct host_mount {
    /*
     * A directory (O_PATH will do), or one regular file open for reading; the mount takes it over.
     * The caller has checked that it is not in procfs, sysfs or the like.
     */
    int fd;
    bool read_only;   /* writes fail with EROFS, rather than go to memory */
    bool is_copy;     /* of root's files, whoever owns them */
    bool public_only; /* withholds what the host would not let every user read */
    bool stacked;     /* it is part of the root, which packs lie over; see vfs/host/stacked.h */
    /* Files of `host_uid` and `host_gid` appear to belong to `uid` and `gid`. */
    uid_t host_uid, uid;
    gid_t host_gid, gid;
    /* What to hide in it, or NULL; and its own paths, if so. These must last. */
    const struct secrets *secrets;
    const char *host_path, *guest_path;
    bool system;  /* it holds the system's programs, rather than the user's work */
    bool is_home; /* other guests, of earlier runs and of those that go on now, fill it too */
};

struct overlay {
    struct filesystem fs;
    struct quota quota;
    /* Each dentry that the guest has made, moved, changed or whited out, by its `link`. */
    struct list changes;
    const struct writeback_ops *writeback_ops; /* NULL unless its changes are tracked */
    struct writeback *writeback;
    bool writes_through;                 /* they reach the host while the guest runs */
    const struct hiding_ops *hiding_ops; /* NULL unless files are hidden in it */

    /* How host files appear, if `has_host`. */
    bool has_host;
    struct host_mount host;
    struct hash_table hard_links; /* the nodes of host files that have several names */
    struct hash_table replaced;   /* those whose number the host is free to give to another file */
    struct {
        dev_t host, guest;
    } devices[OVERLAY_DEVICES_MAX]; /* a host tree may span devices, each with its own numbers */
    size_t device_count;
};

struct directory {
    RB_HEAD(entry_tree, dentry) entries;
    unsigned listers; /* open files that have begun to list it */
    bool complete;    /* every name of the host's is among the entries */
    bool has_spared;
    uint64_t host_id; /* of the host directory that the cached entries describe */
};

/* A regular file's bytes are on the host until `copied`; then in `memfd`, or else in `blocks`. */
struct contents {
    bool copied;
    struct timespec host_mtime; /* when the size was last taken from the host */
    unsigned seals;
    unsigned mappers, host_sharers, executors; /* see dentry_hold */
    bool stores_unseen;                        /* it has been mapped to be written */
    bool expects_growth;                       /* see placement_expect */
    bool stands_in; /* though no change, what is in memory is shown for the host's bytes */
    struct blocks blocks;
    struct underlay under;
    struct memfd *memfd;
};

struct node {
    struct inode inode;
    struct host_file *host; /* NULL if it was made in memory */
    struct hash_node by_host_ino, by_number;
    struct list xattrs;
    struct watched *watched; /* see host_events.h */
    unsigned holds;          /* see identity.h */
    bool held_for_name;      /* one of them is for a name that the guest gave it */
    bool changed;            /* it differs from the host's file, or has none */
    bool hard_linked;        /* it is in `hard_links` */
    bool replaced;           /* it is in `replaced` */
    bool kept;               /* it holds itself, for host names of it that are not in the cache */
    bool secret;             /* withheld for good, left out of listings, and never written back */
    bool rebased;            /* `host` has no say in its number or owner */
    bool chowned, chmodded, dated; /* the guest has set its owner, its mode, its mtime */
    nanos host_ctime;              /* the host's, as far as its own times account for */

    struct node_writeback *writeback; /* see hooks.h for these two, which may be NULL */
    struct node_hiding *hiding;

    union {
        struct directory directory;
        struct contents contents;
        char *target; /* of a link; NULL until the host's is read */
    };
};

void overlay_statfs(const struct filesystem *fs, struct statfs *out);

/* NULL for an inode of another file system. */
static inline struct node *node_of(struct inode *inode)
{
    return inode->fs->statfs == overlay_statfs ? container_of(inode, struct node, inode) : NULL;
}

static inline struct node *dentry_node(const struct dentry *dentry)
{
    return node_of(dentry->inode);
}

static inline struct overlay *node_overlay(const struct node *node)
{
    return container_of(node->inode.fs, struct overlay, fs);
}

/* Over `host`, or if that is NULL over nothing. It is never freed. NULL without memory. */
MUST_CHECK struct overlay *overlay_new(const struct host_mount *host);

/* Each returns a new reference, or NULL. A new node has no link until a directory takes it. */
MUST_CHECK struct node *node_new(struct overlay *overlay, const struct inode_spec *spec);
/* Takes over the reference to `host`. */
MUST_CHECK struct node *node_from_host(struct overlay *overlay, struct host_file *host,
                                       const struct stat *st);

/* `st` is of its host file. If that has several names, each will lead to this node. */
void node_index_links(struct node *node, const struct stat *st);

static inline void node_put_at(struct node **node)
{
    inode_put(*node ? &(*node)->inode : NULL);
}
#define AUTO_NODE CLEANUP(node_put_at)

enum change {
    CHANGE_ATTRIBUTES, /* sets ctime */
    CHANGE_UNLINKED,   /* the same, for the loss of a name */
    CHANGE_CONTENTS,   /* a file's bytes or size, or a directory's names; sets mtime too */
};

/*
 * Every change that the guest makes to a node comes through here. It
 * stamps the times, and keeps the inode and its name from being forgotten.
 */
void dentry_change(struct dentry *dentry, enum change change);
/* The keeping alone. */
void dentry_keep(struct dentry *dentry);
/* For fsync: 0, or on a share that is written through, the host's error. */
MUST_CHECK int dentry_sync(struct dentry *dentry);
/* Pins an entry of a directory of `overlay`, and lists it among the changes. */
void overlay_record(struct overlay *overlay, struct dentry *dentry);

/*
 * Catches up with what the host has done to a shared file or directory. False if its name there is
 * gone. System directories are taken not to change.
 */
bool node_recheck(struct node *node);

/* Comes before a regular file is read, written, moved or removed, and may have it withheld. */
MUST_CHECK int node_vet(struct node *node);

/* The file was read: updates atime as `relatime` would. */
void file_accessed(const struct file *file);
bool access_is_news(const struct file *file); /* would it? */
/* One of its names is gone. */
void node_drop_link(struct node *node);

/* Bracket the life of each open file or directory, and report it to inotify. */
void node_opened(struct file *file);
void node_closed(struct file *file);
