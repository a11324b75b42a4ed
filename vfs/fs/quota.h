/* What the data of one mount's files may take. */
#pragma once

#include "base/compiler.h"

struct quota {
    uint64_t limit; /* 0 leaves only the sandbox's limits */
    uint64_t used;
    bool off_disk; /* shared memory, which ACCOUNT_DISK does not count */
};

/* Files never take the last of the memory, or there would be none to run `rm` with. */
uint64_t quota_memory_room(void);
/* Is there room for this much, beside what the processes hold as well? */
bool quota_memory_fits(uint64_t bytes);
/* The bytes that could still be charged, under every limit that applies. */
uint64_t quota_room(const struct quota *quota);
/* Charges the mount and the disk. Memory is charged by whatever allocates it. */
MUST_CHECK bool quota_charge(struct quota *quota, uint64_t bytes);
void quota_refund(struct quota *quota, uint64_t bytes);
