/*
 * munmap goes straight to the host, so a recorded range may be long gone. Each locked mapping is
 * therefore marked with MADV_RANDOM, which the host splits, moves and ends with it: memory is
 * locked if it is both recorded and marked.
 */
#include "sentry/mm/locked.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "sentry/mm/vma.h"
#include <errno.h>

#define MARK      MADV_RANDOM
#define MARK_FLAG " rr " /* in smaps */

/* The main stack is mapped whole. This much of it is what Linux would have grown at first. */
#define STACK_BYTES (132 * KIB)
/* Bounds the time that one call can take, whatever the limit. */
#define RANGES_MAX 4096

#define ranges_for_each(range, ranges)                                                             \
    for (const struct range *range = (void *)(ranges)->data;                                       \
         range && (char *)range < (ranges)->data + (ranges)->len; range++)

static void add_range(struct text *ranges, uint64_t start, uint64_t end)
{
    if (start < end)
        text_append(ranges, &(struct range){start, end}, sizeof(struct range));
}

uint64_t locked_at_most(const struct mm *mm, uint64_t start, uint64_t end)
{
    uint64_t total = 0;
    ranges_for_each(range, &mm->locked)
        if (range->start < end && start < range->end)
            total += MIN(range->end, end) - MAX(range->start, start);
    return total;
}

static void replace_ranges(struct mm *mm, struct text ranges)
{
    text_release(&mm->locked);
    mm->locked = ranges;
}

void locked_forget(struct mm *mm, uint64_t start, uint64_t end)
{
    struct text kept = {0};
    ranges_for_each(range, &mm->locked) {
        add_range(&kept, range->start, MIN(range->end, start));
        add_range(&kept, MAX(range->start, end), range->end);
    }
    replace_ranges(mm, kept);
}

static void forget_unmarked(struct mm *mm)
{
    struct text kept = {0};
    VMA_WALK(walk, mm, EVERY_ADDRESS, .detailed = true);
    for (struct vma vma; vma_next(&walk, &vma);) {
        if (!vma_has_flag(&vma, MARK_FLAG))
            continue;
        ranges_for_each(range, &mm->locked)
            add_range(&kept, MAX(range->start, vma.start), MIN(range->end, vma.end));
    }
    if (!walk.error && mm->locked_at < call_since())
        replace_ranges(mm, kept);
    else
        text_release(&kept);
}

uint64_t locked_bytes(struct mm *mm, uint64_t start, uint64_t end)
{
    if (locked_at_most(mm, start, end))
        forget_unmarked(mm);
    return locked_at_most(mm, start, end);
}

static bool has_room(const struct mm *mm, struct range wanted, uint64_t limit)
{
    uint64_t others =
        locked_at_most(mm, 0, wanted.start) + locked_at_most(mm, wanted.end, UINT64_MAX);
    return others + wanted.end - wanted.start <= limit &&
           mm->locked.len < RANGES_MAX * sizeof wanted;
}

/* A page that cannot be faulted in makes the call's result `error`. */
static void lock(struct host_thread *host, struct range range, bool populate, int error)
{
    struct mm *mm = mm_of(host->process);
    uint64_t len = range.end - range.start;
    mm->locked_at = time_now();
    locked_forget(mm, range.start, range.end);
    add_range(&mm->locked, range.start, range.end);
    if (mm_host_call(host, SYS_madvise, range.start, len, MARK) == 0 && populate)
        host_order(host,
                   (struct order){
                       .kind = ORDER_POPULATE, .address = range.start, .len = len, .flags = error});
}

int locked_add(struct host_thread *host, struct range range, bool populate, uint64_t limit)
{
    struct mm *mm = mm_of(host->process);
    if (!has_room(mm, range, limit))
        forget_unmarked(mm);
    if (!has_room(mm, range, limit))
        return -ENOMEM;
    lock(host, range, populate, -ENOMEM);
    return 0;
}

int locked_add_all(struct host_thread *host, bool populate, uint64_t limit)
{
    struct range ranges[ORDER_MAX / 2];
    size_t count = 0;
    uint64_t total = 0;
    VMA_WALK(walk, mm_of(host->process), EVERY_ADDRESS);
    for (struct vma vma; vma_next(&walk, &vma);) {
        if (strncmp(vma.label, "[v", 2) == 0) /* the vDSO and its kin */
            continue;
        if (strcmp(vma.label, "[stack]") == 0)
            vma.start = MAX(vma.start, vma.end - STACK_BYTES);
        total += vma.end - vma.start;
        if (count == ARRAY_SIZE(ranges) || total > limit)
            return -ENOMEM;
        ranges[count++] = (struct range){vma.start, vma.end};
    }
    for (size_t i = 0; i < count; i++)
        lock(host, ranges[i], populate, 0);
    return walk.error ? -ENOMEM : 0;
}
