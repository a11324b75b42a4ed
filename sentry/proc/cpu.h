/* The processor, as /proc and /sys show it. arch/ describes it. */
#pragma once

#include "base/text.h"

#define CPU_CACHES_MAX 8

struct cpu_cache {
    const char *type;
    unsigned level, line_bytes, ways, sets;
    uint64_t bytes;
};

/* Past the last cache, `level` is 0. */
const struct cpu_cache *cpu_cache(unsigned index);
void cpu_show_info(struct text *out);

/* A set of CPUs, one bit each, on a line of its own: in hexadecimal, or as "0-3,5". NULL is all. */
void cpu_set_show_mask(const uint64_t *set, struct text *out);
void cpu_set_show_list(const uint64_t *set, struct text *out);
