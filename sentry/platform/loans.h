/*
 * The host descriptors that a guest process holds, in order to map or read them: only the sentry's
 * memfds, and regular files opened read-only. They are a cache, indexed by descriptor number.
 * Lending one wakes the guest and waits for it, so templates hold the popular ones for all blanks.
 */
#pragma once

#include "vfs/core/file.h"

struct host_thread;
struct lane;
struct space;

#define LOAN_MAX 64

typedef uint64_t loan_set;

struct loans {
    uint64_t ids[LOAN_MAX]; /* of the backings; 0 where unknown */
    loan_set in_memory;
    unsigned hand; /* the next to replace */
};

/*
 * The descriptor by which `host`, which must be waiting in a notification, can reach the backing
 * until it has followed its next orders. -EINTR if a host signal has withdrawn the notification.
 */
MUST_CHECK int loan_for(struct host_thread *host, const struct backing *backing);
/* The same for a memfd, by a descriptor that mprotect cannot upgrade. Changes `backing->id`. */
MUST_CHECK int loan_for_reading(struct host_thread *host, struct backing *backing);

bool loan_exists(const struct space *space, uint64_t id);

/* Orders it to close the memfds that its process holds, which keep their pages alive. */
void loans_recall_memory(struct host_thread *host);

/* Brings a template up to date, before it forks. */
void loans_lend_popular(struct lane *lane, struct loans *loans, uint64_t notification);
/* Do the orders of some thread of this address space still name that backing? */
bool loan_is_pinned(const struct space *space, uint64_t id);
