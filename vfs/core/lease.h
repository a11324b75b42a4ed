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
    struct shared_lease *shared; /* only its versions and its position are ever read back */
    unsigned renewals;
    bool sole;             /* one thread holds the file's one descriptor */
    bool has_credit;       /* for LEASE_WRITE */
    uint32_t spill_credit; /* the part of that which the spill is charged */
    char *head;            /* in the arena: the first bytes of a host file */
};

/* Renews the file's lease, if its kind has one, and shows it at `fd`; else NULL. `reached` is the
 * offset to which a call has just moved, or 0. */
const struct lease *lease_offer(struct fd_table *table, int fd, off_t reached);

/* For `file_ops.lease`: grants what all files have in common, and `rights`. */
void lease_grant(struct file *file, uint32_t rights);

/* Likewise for a pipe or a socket. */
void lease_grant_rings(struct file *file, struct ring_name in, struct ring_name out,
                       uint32_t rights);

void lease_release(struct file *file);

/* The table has a new user. */
void leases_count_users(struct fd_table *table);
