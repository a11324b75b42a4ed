/*
 * What only the host knows of a guest: its memory, its faults and whether it is on a CPU. Each
 * question goes to the warden. A figure that cannot be had reads as zero, and so does one that has
 * not come yet, which voids the call's attempt (call_check_answers).
 */
#pragma once

#include "abi/warden/client.h"
#include "sentry/mm/mm.h"

/* What cordon reserves in every guest, which the host counts as data and as address space. */
#define OWN_DATA_BYTES    ((uint64_t)STUB_STACK_MAX * STUB_STACK_SIZE)
#define OWN_ADDRESS_BYTES (OWN_DATA_BYTES + ARENA_BYTES)

/* As warden_read_proc, for the process, or for `thread` if not NULL. `mm` may be NULL. */
MUST_CHECK int mm_read_proc(const struct mm *mm, const struct host_thread *thread,
                            enum proc_file file, unsigned reading, struct text *out);

/* The fields of the host's `status`, without the address space that cordon itself reserves. */
struct mm_status {
    bool running;
    uint64_t peak_kib, size_kib, high_water_kib, resident_kib, anon_kib, file_kib, shared_kib;
    uint64_t data_kib, library_kib, page_tables_kib, swap_kib;
    uint64_t voluntary_switches, involuntary_switches;
};

struct mm_status mm_status(const struct mm *mm, struct host_thread *thread);

/* All but the times. */
struct usage mm_counters(const struct mm *mm, struct host_thread *thread);
