/*
 * What only the host knows of a guest: its memory, its faults and whether it is on a CPU. Each
 * question is a round trip to the warden. A figure that cannot be had reads as zero.
 */
#pragma once

#include "abi/warden/client.h"
#include "sentry/task/task.h"

/* What cordon reserves in every guest, which the host counts as data and as address space. */
#define OWN_DATA_BYTES    ((uint64_t)STUB_STACK_MAX * STUB_STACK_SIZE)
#define OWN_ADDRESS_BYTES (OWN_DATA_BYTES + ARENA_BYTES)

/* Appends the host's file for a process, or for `thread` if that is not NULL. */
MUST_CHECK int host_proc_file(const struct process *process, const struct task *thread,
                              enum proc_file file, struct text *out);

/* The fields of the host's `status`, without the address space that cordon itself reserves. */
struct host_status {
    bool running;
    uint64_t peak_kib, size_kib, high_water_kib, anon_kib, file_kib, shared_kib;
    uint64_t data_kib, library_kib, page_tables_kib, swap_kib;
    uint64_t voluntary_switches, involuntary_switches;
};

struct host_status host_status(const struct process *process, const struct task *thread);
uint64_t host_resident_kib(const struct host_status *status);

/* process_usage with live counters too, or the same for one thread. */
struct usage host_usage(const struct process *process, const struct task *thread);
