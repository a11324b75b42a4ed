/*
 * Walking the mappings of an address space, by address:
 *
 *     VMA_WALK(walk, mm, start, end);
 *     for (struct vma vma; vma_next(&walk, &vma);)
 *
 * A walk reads the host's /proc/PID/maps once, through the warden, so it is a picture of the past:
 * the process's other threads may be changing its mappings. cordon's own are left out. Until the
 * answer has come a walk gives nothing, and voids the call's attempt (call_check_answers).
 */
#pragma once

#include <sys/mman.h>

#include "sentry/mm/mm.h"

struct vma {
    uint64_t start, end; /* whole, though the walk's range may end within it */
    uint64_t offset;
    int prot;
    bool shared;
    struct path file;    /* borrowed; none for anonymous memory */
    bool on_host;        /* it is of the host's file, rather than of a memfd */
    const char *label;   /* "[stack]" and the like, or "" */
    const char *details; /* the lines of smaps that follow it, if the walk is `detailed` */
    size_t details_len;
};

struct vma_walk {
    const struct mm *mm; /* may be NULL */
    uint64_t start, end; /* it gives the mappings that overlap this range */
    bool detailed;
    unsigned reading; /* the walks of one call share a picture, unless this differs */
    int error;        /* why it gave none: -ESRCH if no process runs there */

    /* Private to vma.c. */
    struct text text;
    size_t offset;
    uint64_t heap_end;
};

/* Declares a walk. The arguments are its first fields, and may end with `.detailed = true`. */
#define VMA_WALK(name, ...) CLEANUP(vma_walk_release) struct vma_walk name = {.mm = __VA_ARGS__}
#define EVERY_ADDRESS       0, UINT64_MAX

bool vma_next(struct vma_walk *walk, struct vma *vma);
void vma_walk_release(struct vma_walk *walk);

/* From a detailed walk: a figure such as "\nRss:", or 0; and one of VmFlags, such as " sh ". */
uint64_t vma_kib(const struct vma *vma, const char *field);
bool vma_has_flag(const struct vma *vma, const char *flag);

bool mm_is_mapped(const struct mm *mm, uint64_t start, uint64_t end); /* all of the range */
