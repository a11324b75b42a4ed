/*
 * How a share differs from the host, beyond its list of changed dentries: which host files have
 * left their places, and what the host has taken. basis.h has which version of each the guest saw.
 *
 * A dentry is an original if it names what its parent's host directory has under that name.
 */
#pragma once

#include <limits.h>

#include "vfs/overlay/hooks.h"
#include "vfs/writeback/edits.h"

/* What keeps the host in step with a share that is written through. */
struct flusher {
    void (*changed)(struct flusher *flusher);
    /* The current call, if any, returns only once the host has all the changes so far. */
    void (*hurry)(struct flusher *flusher);
    /* The same, and the host has synced this file, or else the call fails. 0 or -ENOMEM. */
    int (*sync)(struct flusher *flusher, struct dentry *dentry);
    /* The call waits here for the host to be offered them. 0 once it has been, a few times over. */
    int (*flush)(struct flusher *flusher);
    /* In a home, the call waits here until no other run can change a name. */
    int (*take_turn)(struct flusher *flusher);
};

/* Of an overlay whose changes may be asked for. */
struct writeback {
    struct flusher *flusher; /* or NULL */
    bool sends_fifos;        /* its changes go only into a layer for another sandbox */
    bool host_in_reach;      /* of the warden, so the bytes of host files need not be sent */
    bool merges;             /* the host's changes may conflict with its own; see basis.h */

    struct list departures;
    bool exporting;     /* a set that is being sent refers to its departures */
    bool links_changed; /* a host file that has several names has been changed */
    bool met_refusal;   /* the host has ever failed to take a change */
    bool all_offered;   /* nothing can have changed since the last commit */
    bool is_ending;     /* the next set is the last */
    nanos shared_at;
    uint64_t last_serial; /* see writer.h */
    uint64_t low_water;   /* the least `quota.used` since the flusher was last hurried */
};

/* Of each of its nodes. */
struct node_writeback {
    bool written_back;      /* though `changed`, it is as the host has it */
    bool synced;            /* ever, on a share that is written through */
    bool name_departed;     /* so `host` may name nothing, after a commit */
    bool quiet;             /* the host had left this directory alone until the last commit */
    bool owner_differs;     /* from that of the host's copy */
    bool sent_mapped;       /* it was mapped when it was last sent */
    bool only_mapped;       /* and since then nothing but a store can have changed it */
    bool has_stores;        /* among its edits */
    bool host_wrote;        /* since its bytes were taken from there */
    bool stamp_moved;       /* during a batch, which may hide a write of the host's */
    bool opened;            /* ever, to be read */
    int refusal;            /* why the host did not take it, when it was last sent; or 0 */
    mode_t found_mode;      /* the host's, before the guest changed it */
    struct list departures; /* of its names */
    uint64_t export_serial;

    file_stamp seen, last_read, guessed; /* see basis.h */
    ino_t first_ino; /* of the directory that has been at this path all along, if that is known */
    uint64_t spent, found_size; /* see spending.h */
    struct edits edits;
    RB_HEAD(hash_tree, block_hashes) page_hashes; /* see stores.h */
};

static inline struct writeback *writeback_of(const struct node *node)
{
    return node_overlay(node)->writeback;
}

/*
 * Tracks the changes of the overlay at `root` from now on. The caller has set the first four fields
 * of `writeback`, which must last. 0 or -ENOMEM.
 */
MUST_CHECK int writeback_start(struct writeback *writeback, struct dentry *root);

/* A host file that the guest has removed, replaced or moved. */
struct departure {
    struct list link;           /* on its share's `departures` */
    struct list of_node;        /* on the `departures` of its file, while the guest has that */
    struct hash_node by_origin; /* whose keyed hash stands for the path */
    nanos ctime; /* the host's; or 0 if the guest has changed the file, or used its name again */
    uint64_t claimed; /* the last set in which a new name was said to come from here */
    mode_t mode;      /* as the guest found it */
    ino_t ino;
    file_stamp seen;
    char path[]; /* its origin; or if that is too long, only its name */
};

/*
 * Where `entry` is, and where the host has an original: "/a/b" from the top of its mount, or "".
 * Each lies at the end of `buffer`, or is NULL if it does not fit.
 */
char *writeback_path(const struct dentry *entry, char buffer[PATH_MAX]);
char *writeback_origin(const struct dentry *entry, char buffer[PATH_MAX]);
/* A keyed hash that stands for an origin. */
uint64_t origin_key(const struct overlay *overlay, const char *origin);
/* What the host has under the entry's name, as a new reference; or NULL. */
MUST_CHECK struct host_file *writeback_find_on_host(const struct dentry *entry);

/* Sockets, FIFOs and devices stay off the host, as the host's stay out of the sandbox. */
bool writeback_can_send(const struct node *node);
/*
 * The mode that the host's copy is to have. Both the sentry and cordon-commit must be able to read
 * what was written through, so its owner keeps that right until the run ends, and in a home for
 * good.
 */
mode_t writeback_mode(const struct node *node);
/* Has this dentry, from the list of changes, anything to send? A directory's times do not count,
 * unless they were set in a home. */
bool writeback_differs(const struct dentry *entry);

/* What has left the place on the host where `entry` is, which may be a whiteout; or NULL. */
struct departure *writeback_departure(const struct dentry *entry);
void departure_free(struct departure *departure);
