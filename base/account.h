/* The named limits that everything a guest can make the sentry hold is charged to. */
#pragma once

#include "base/compiler.h"

enum account {
    ACCOUNT_MEMORY,   /* bytes of heap, arena and memfds */
    ACCOUNT_DISK,     /* bytes of file data that the guest has written, in memory or spilled */
    ACCOUNT_THREADS,  /* guest threads and zombies */
    ACCOUNT_HOST_FDS, /* host descriptors that the sentry keeps open for the guest */
    ACCOUNT_COUNT
};

/* An account has no limit until it is given one. */
void account_set_limit(enum account account, uint64_t limit);
uint64_t account_limit(enum account account);
uint64_t account_used(enum account account);

/* False if the amount does not fit, and then nothing is charged. */
MUST_CHECK bool account_charge(enum account account, uint64_t amount);
/* For what has been taken already, whatever the limit. */
void account_overdraw(enum account account, uint64_t amount);
/* For whoever turns a request down without trying to charge it. Returns false. */
bool account_refuse(enum account account);
void account_on_refusal(void (*observe)(enum account account));
void account_refund(enum account account, uint64_t amount);

/*
 * The guests' own pages share the memory limit, but no account sees them. The gauge says how much
 * more the sentry can hold before a guest is killed for it, and is slow.
 */
void account_set_memory_gauge(uint64_t (*spare_bytes)(void));
/* Does it say so of this much more? An eighth of the limit always fits, whatever guests hold. */
bool account_memory_fits(uint64_t bytes);
