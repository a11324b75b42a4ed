/*
 * munmap goes straight to the host, so a recorded range may be long gone. Each locked mapping is
 * therefore marked with MADV_RANDOM, which the host splits, moves and ends with it: memory is
 * locked if it is both recorded and marked.
 */
#include "sentry/mm/locked.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "sentry/control/kernel.h"
#include "sentry/mm/host_maps.h"
#include "sentry/mm/space.h"
#include "sentry/platform/host.h"
#include "sentry/sys/syscall.h"

#define MARK      MADV_RANDOM
#define MARK_FLAG " rr " /* in smaps */

/* The main stack is mapped whole. This much of it is what Linux would have grown at first. */
#define STACK_BYTES (132 * KIB)
/* Bounds the time that one call can take, whatever the limit. */
#define RANGES_MAX 4096

struct range {
    uint64_t start, end;
};

#define ranges_for_each(range, ranges)                                                             \
    for (const struct range *range = (void *)(ranges)->data;                                       \
         range && (char *)range < (ranges)->data + (ranges)->len; range++)

static void add_range(struct text *ranges, uint64_t start, uint64_t end)
{
    if (start < end)
        text_append(ranges, &(struct range){start, end}, sizeof(struct range));
}

uint64_t locked_at_most(const struct process *process, uint64_t start, uint64_t end)
{
    uint64_t total = 0;
    ranges_for_each(range, &process->locked)
        if (range->start < end && start < range->end)
            total += MIN(range->end, end) - MAX(range->start, start);
    return total;
}

void locked_forget_all(struct process *process)
{
    text_release(&process->locked);
    process->locked = (struct text){0};
}

static void forget(struct process *process, uint64_t start, uint64_t end)
{
    struct text kept = {0};
    ranges_for_each(range, &process->locked) {
        add_range(&kept, range->start, MIN(range->end, start));
        add_range(&kept, MAX(range->start, end), range->end);
    }
    text_release(&process->locked);
    process->locked = kept;
}

static void forget_unmarked(struct process *process)
{
    AUTO_MAPS struct host_maps maps = {0};
    if (host_maps_open(&maps, process, true))
        return;
    struct text kept = {0};
    for (struct mapping next; host_maps_next(&maps, &next);) {
        if (!memmem(next.details, next.details_len, MARK_FLAG, strlen(MARK_FLAG)))
            continue;
        ranges_for_each(range, &process->locked)
            add_range(&kept, MAX(range->start, next.start), MIN(range->end, next.end));
    }
    text_release(&process->locked);
    process->locked = kept;
}

uint64_t locked_bytes(struct process *process, uint64_t start, uint64_t end)
{
    if (locked_at_most(process, start, end))
        forget_unmarked(process);
    return locked_at_most(process, start, end);
}

int locked_check_limit(const struct task *t, uint64_t bytes)
{
    uint64_t limit = t->process->limits[RLIMIT_MEMLOCK].rlim_cur;
    if (!limit || settings.host_swaps)
        return -EPERM;
    return bytes > limit ? -ENOMEM : 0;
}

static int check_room(const struct task *t, struct range wanted)
{
    const struct process *process = t->process;
    uint64_t others =
        locked_at_most(process, 0, wanted.start) + locked_at_most(process, wanted.end, UINT64_MAX);
    bool crowded = process->locked.len >= RANGES_MAX * sizeof wanted;
    return locked_check_limit(t, others + wanted.end - wanted.start) ?: crowded ? -ENOMEM : 0;
}

/* A page that cannot be faulted in makes the call's result `error`. */
static void lock(struct task *t, struct range range, bool populate, int error)
{
    uint64_t len = range.end - range.start;
    forget(t->process, range.start, range.end);
    add_range(&t->process->locked, range.start, range.end);
    if (space_host_call(t, SYS_madvise, range.start, len, MARK) == 0 && populate)
        host_order(t->host,
                   (struct order){
                       .kind = ORDER_POPULATE, .address = range.start, .len = len, .flags = error});
}

static int read_range(const union arg *a, struct range *out)
{
    out->start = page_down(a[0].ul);
    out->end = out->start + page_up(a[1].ul + a[0].ul % PAGE_BYTES);
    if (out->end < out->start)
        return -EINVAL;
    return out->end > GUEST_ADDRESS_END && out->end > out->start ? -ENOMEM : 0;
}

long sys_mlock2(struct task *t, const union arg *a)
{
    struct range range;
    int error = a[2].u & ~MLOCK_ONFAULT ? -EINVAL : locked_check_limit(t, 0) ?: read_range(a, &range);
    if (error)
        return error;
    if (check_room(t, range))
        forget_unmarked(t->process);
    error = check_room(t, range);
    if (!error)
        lock(t, range, !a[2].u, -ENOMEM);
    return error;
}

long sys_mlock(struct task *t, const union arg *a)
{
    return sys_mlock2(t, (union arg[]){a[0], a[1], {0}});
}

static int lock_all_mapped(struct task *t, bool populate)
{
    struct range ranges[ORDER_MAX / 2];
    size_t count = 0;
    uint64_t total = 0;
    AUTO_MAPS struct host_maps maps = {0};
    if (host_maps_open(&maps, t->process, false))
        return -ENOMEM;
    for (struct mapping next; host_maps_next(&maps, &next);) {
        if (strncmp(next.label, "[v", 2) == 0) /* the vDSO and its kin */
            continue;
        if (strcmp(next.label, "[stack]") == 0)
            next.start = MAX(next.start, next.end - STACK_BYTES);
        total += next.end - next.start;
        if (count == ARRAY_SIZE(ranges) || locked_check_limit(t, total))
            return -ENOMEM;
        ranges[count++] = (struct range){next.start, next.end};
    }
    for (size_t i = 0; i < count; i++)
        lock(t, ranges[i], populate, 0);
    return 0;
}

long sys_mlockall(struct task *t, const union arg *a)
{
    int flags = a[0].i;
    if ((flags & ~(MCL_CURRENT | MCL_FUTURE | MCL_ONFAULT)) || !(flags & ~MCL_ONFAULT))
        return -EINVAL;
    int error = locked_check_limit(t, 0);
    return error || !(flags & MCL_CURRENT) ? error : lock_all_mapped(t, !(flags & MCL_ONFAULT));
}

long sys_munlock(struct task *t, const union arg *a)
{
    struct range range;
    int error = read_range(a, &range);
    if (error)
        return error;
    forget(t->process, range.start, range.end);
    return space_host_call(t, SYS_madvise, range.start, range.end - range.start, MADV_NORMAL);
}

long sys_munlockall(struct task *t, const union arg *a)
{
    locked_forget_all(t->process);
    return 0;
}
