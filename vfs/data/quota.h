/* What the data of one mount's files may take. */
#pragma once

#include "base/compiler.h"

struct quota {
    uint64_t limit; /* 0 leaves only the sandbox's limits */
    uint64_t used;
    bool off_disk; /* shared memory, which ACCOUNT_DISK does not count */
    bool spills;   /* its files may leave memory, if there is a spill */
};

/* By the user, so that it covers what has been written through to the host as well. */
extern bool quota_disk_is_given;

struct node;

/* Mappings take and give up room unannounced. The sentry fills this in; see
 * sentry/task/page_faults.h.
 */
struct quota_hooks {
    void (*catch_up)(void); /* charge the pages that faults have allocated */
    void (*reclaim)(void);  /* free the files that nothing has kept since munmap */
    void (*exposed)(void);  /* a mapped file on the disk has holes */
    void (*recheck)(const struct node *node); /* find out whether it is still mapped */
};

extern struct quota_hooks quota_hooks;

/* Files never take the last of the memory, or there would be none to run `rm` with. */
uint64_t quota_memory_room(void);
/* Is there room for this much, beside what the processes hold as well? */
bool quota_memory_fits(uint64_t bytes);
/* The bytes that could still be put in memory, under every limit that applies. */
uint64_t quota_room(const struct quota *quota);
/* The same, with the room in the spill. */
uint64_t quota_total_room(const struct quota *quota);
/* The same as last counted, and leaving memory aside. */
uint64_t quota_disk_room(const struct quota *quota);
bool quota_fits(const struct quota *quota, uint64_t bytes);
/* The same, after reclaiming what can be. False counts as a refusal. */
MUST_CHECK bool quota_admits(const struct quota *quota, uint64_t bytes);
MUST_CHECK bool quota_admits_spilled(const struct quota *quota, uint64_t bytes);
/* Charges the mount and the disk. Memory is charged by whatever allocates it. */
MUST_CHECK bool quota_charge(struct quota *quota, uint64_t bytes);
void quota_refund(struct quota *quota, uint64_t bytes);
/* Charges for what has been taken already. */
void quota_overdraw(struct quota *quota, uint64_t bytes);
bool quota_is_overdrawn(const struct quota *quota);
bool quota_spills(const struct quota *quota);

/* As the user knows them. While `memory` is empty, nothing is told. */
struct limit_names {
    const char *memory, *disk;
    const char *spill_path, *spill_obstacle; /* the second, if it is known that nothing can spill */
};

extern struct limit_names limit_names;

/* Passes on the result of a guest's call. If that is -ENOSPC, tells the user which limit it met. */
long quota_explain(const struct quota *quota, long result);
