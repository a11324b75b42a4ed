/* What the data of one mount's files may take. */
#pragma once

#include "base/compiler.h"

struct quota {
    uint64_t limit; /* 0 leaves only the sandbox's limits */
    uint64_t used;
    bool off_disk; /* shared memory, which ACCOUNT_DISK does not count */
};

/* Mappings take and give up room unannounced. The sentry fills this in; see
 * sentry/task/page_faults.h.
 */
struct quota_hooks {
    void (*catch_up)(void); /* charge the pages that faults have allocated */
    void (*reclaim)(void);  /* free the files that nothing has kept since munmap */
    void (*exposed)(void);  /* a mapped file on the disk has holes */
};

extern struct quota_hooks quota_hooks;

/* Files never take the last of the memory, or there would be none to run `rm` with. */
uint64_t quota_memory_room(void);
/* Is there room for this much, beside what the processes hold as well? */
bool quota_memory_fits(uint64_t bytes);
/* The bytes that could still be charged, under every limit that applies. */
uint64_t quota_room(const struct quota *quota);
/* The same as last counted, and leaving memory aside. */
uint64_t quota_disk_room(const struct quota *quota);
bool quota_fits(const struct quota *quota, uint64_t bytes);
/* The same, after reclaiming what can be. False counts as a refusal. */
MUST_CHECK bool quota_admits(const struct quota *quota, uint64_t bytes);
/* Charges the mount and the disk. Memory is charged by whatever allocates it. */
MUST_CHECK bool quota_charge(struct quota *quota, uint64_t bytes);
void quota_refund(struct quota *quota, uint64_t bytes);
/* Charges for what has been taken already. */
void quota_overdraw(struct quota *quota, uint64_t bytes);
bool quota_is_overdrawn(const struct quota *quota);
