/*
 * The sentry's side of leases (abi/guest/lease.h). They have nothing to do with F_SETLEASE.
 *
 * A lease is renewed after each call on its file that did reach the sentry, so it only ever holds
 * what the sentry's own handlers have just found. Running out of memory costs only speed.
 */
#pragma once

#include "abi/guest/lease.h"
#include "vfs/core/fd_table.h"

struct lease {
    struct file *file;
    struct shared_lease *shared;
    struct version terms, attributes;
    bool position_lent;
    unsigned renewals;
    bool sole;       /* one thread holds the file's one descriptor */
    uint32_t rights; /* as last granted */
    char *head;      /* in the arena: the first bytes of a host file, or a directory's records */

    /* The rest is for regular files. */
    struct extent *extents; /* a table in the arena, or NULL while the lease's own will do */
    size_t extent_count;
    struct list stamping_link;
    struct moment granted;
    bool has_credit; /* for LEASE_WRITE */
};

/* The bytes that the call has just moved, if any. */
struct lease_hint {
    off_t offset;
    size_t len;
};

/* Renews the file's lease, if its kind has one, and shows it at `fd`. False if it has none. */
bool lease_offer(struct fd_table *table, int fd, struct lease_hint hint);

/* For `file_ops.lease`. True if the terms have changed: anything granted under them is to be
 * cleared. */
bool lease_terms_lapsed(const struct lease *lease, const struct inode *inode);
/* Likewise: grants what all files have in common, and `rights`. */
void lease_grant(struct file *file, uint32_t rights);

/* Where a directory's listing ends and, unless NULL, all the records before that. */
void lease_listing(struct file *file, const char *records, size_t len, off_t end);

/* Likewise for a pipe or a socket. */
void lease_grant_rings(struct file *file, struct ring_name in, struct ring_name out,
                       uint32_t rights);

/* The file is about to have another descriptor. */
void lease_on_sharing(struct file *file);

/* Takes the position back from the guest, into `file->pos`. */
void lease_recall_position(struct file *file);
void lease_release(struct file *file);

/* For the descriptor table: it has a new user; `fd` is closing; the table is going. */
void leases_count_users(struct fd_table *table);
void lease_withdraw(struct fd_table *table, int fd);
void leases_release_table(struct fd_table *table);

/* Closes the descriptors that stubs have, in the marked groups of tables. `first` is called once a
 * close is seen, to make the writes that came before it. */
void leases_close_pending(uint64_t marked, void (*first)(void));
