/*
 * A memory cgroup, v1 or v2, below the one that cordon started in. Where the host grants one, it
 * bounds what a guest can take between two samples. Nothing depends on it.
 */
#pragma once

#include "base/compiler.h"

/* For a sandbox with this limit. A file that a process joins by writing "0" to it, or NULL. */
MUST_CHECK const char *cgroup_create(uint64_t memory);
/* Instead: the warden's own cgroup is the sandbox's, and someone else's to remove. */
void cgroup_adopt_own(void);
/* Call it once the processes are gone. */
void cgroup_remove(void);

/* How many processes the kernel has killed there for want of memory. 0 if there is no cgroup. */
uint64_t cgroup_kill_count(void);
/* The bytes that the kernel could not get back by dropping cached files. Likewise. */
uint64_t cgroup_memory_used(void);
