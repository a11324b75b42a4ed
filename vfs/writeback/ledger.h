/*
 * How a share differs from the host, beyond its list of changed dentries: which host files have
 * left their places, and what the host has taken. basis.h has which version of each the guest saw.
 *
 * A dentry is an original if it names what its parent's host directory has under that name.
 */
#pragma once

#include <limits.h>

#include "vfs/overlay/node.h"

/* A host file that the guest has removed, replaced or moved. */
struct departure {
    struct list link;           /* on its layer's `departures` */
    struct list of_node;        /* on the `departures` of its file, while the guest has that */
    struct hash_node by_origin; /* whose keyed hash stands for the path */
    nanos ctime; /* the host's; or 0 if the guest has changed the file, or used its name again */
    uint64_t claimed; /* the last set in which a new name was said to come from here */
    mode_t mode;      /* as the guest found it */
    file_stamp seen;
    char path[]; /* its origin; or if that is too long, only its name */
};

/*
 * Where `entry` is, and where the host has an original: "/a/b" from the top of its mount, or "".
 * Each lies at the end of `buffer`, or is NULL if it does not fit.
 */
char *ledger_path(const struct dentry *entry, char buffer[PATH_MAX]);
char *ledger_origin(const struct dentry *entry, char buffer[PATH_MAX]);

/* `entry` has been put in place at boot. Until its layer is tracked, that makes it an original. */
void ledger_furnish(struct dentry *entry);
/* `entry` has just been found on the host. */
void ledger_admit(struct dentry *entry);
/* The guest made the directory `entry`, and the host has made `found` under the same name. */
void ledger_join(struct dentry *entry, struct node *found);
/* `entry` is a new file, whose maker would as soon have opened one that the host has just made. */
void ledger_allow_joining(struct dentry *entry);
/* `entry` is being used. If its file was read by a name that has left, this one takes over. */
void ledger_confirm(struct dentry *entry);
/* The node is about to be freed. */
void ledger_release(struct node *node);

/* Sockets, FIFOs and devices stay off the host, as the host's stay out of the sandbox. */
bool ledger_can_send(const struct node *node);
/* Has this dentry, from the list of changes, anything to send? A directory's times do not count. */
bool ledger_differs(const struct dentry *entry);

/*
 * Comes before `entry` leaves its place; it may be NULL. A departure that then does not happen is
 * harmless, since the entry is from now on described as new. 0 or -ENOMEM.
 */
MUST_CHECK int ledger_depart(struct dentry *entry);
/* What has left the place on the host where `entry` is, which may be a whiteout; or NULL. */
struct departure *ledger_departure(const struct dentry *entry);
/* The guest has put `entry` where it is. */
void ledger_arrive(const struct dentry *entry);
void departure_free(struct departure *departure);

/*
 * The host now has `entry` as the guest does, and its parent is in place.
 * Makes it an original again. It is left as it was if the host's file cannot be found.
 */
void ledger_rebase(struct dentry *entry, const struct change_receipt *receipt);
/* The host has since written to `path` itself, so the guest's change there, if any, is dropped. */
void ledger_yield(struct dentry *root, const char *path);
/* The host did not take `entry`, or not all of it. */
void ledger_refuse(struct dentry *entry, const struct change_receipt *receipt);
/*
 * A commit changes the times of the host's directories. These come before and after it, for each
 * dentry on the list of changes, so that the guest sees no change that it has seen already.
 */
void ledger_before_commit(struct dentry *entry);
void ledger_after_commit(struct dentry *entry);
/* Takes a dentry off the list of changes, if it no longer is one and nothing needs it there. */
void ledger_retire(struct dentry *entry);
