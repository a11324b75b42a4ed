/*
 * What the sandbox uses, by the host kernel's account. Nothing here believes the sentry, and
 * nothing needs privilege.
 */
#pragma once

#include "base/timer.h"
#include "warden/confine/guests.h"

/* The processor time of the sentry and of `guests`, without those that it has reaped. */
nanos usage_live_cpu_time(struct pids guests);

/*
 * Anonymous memory, swap, page tables, mappings and in-memory files, in bytes. A page that
 * processes share since a fork counts once for each in the quick bound, and once in all in
 * the exact figure.
 */
enum precision {
    BOUND,
    EXACT
};
uint64_t usage_memory(struct pids guests, enum precision precision);
/* The sentry's share of that: its own pages and the in-memory files. */
uint64_t usage_sentry_memory(void);
/* Visits each guest that still has memory, with all that it maps of its own or shares. */
void usage_each_size(struct pids guests, void (*visit)(void *context, pid_t pid, uint64_t bytes),
                     void *context);
