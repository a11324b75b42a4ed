/*
 * The file is cut into segments, and one at a time is filled from its start, so that the host sees
 * sequential writes. What is freed becomes a hole at once. So a gap costs no disk, and is not used
 * again until its whole segment is empty.
 */
#include "vfs/data/swap.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/heap.h"
#include "base/loop.h"
#include "vfs/data/spill.h"

#define SEGMENT_PAGES (SEGMENT_BYTES / PAGE_BYTES)
#define SEGMENTS_MAX  (UINT32_MAX / SEGMENT_PAGES)

static struct spill_file file = {.fd = -1};
static uint16_t *live; /* for each segment, its pages in use */
static size_t segment_count;
static size_t first_empty = 1; /* none before it is. Segment 0 is left out, for slot 0's sake */
static swap_slot next, segment_end; /* what is left of the segment that is being filled */

static struct {
    swap_slot start, end;
} freed; /* and not yet a hole */

static off_t offset_of(swap_slot slot)
{
    return (off_t)(slot * PAGE_BYTES);
}

static void punch_freed(struct work *work)
{
    if (freed.start < freed.end)
        fallocate(file.fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, offset_of(freed.start),
                  offset_of(freed.end - freed.start));
    freed.start = freed.end = 0;
}

static void take_pages(swap_slot slot, unsigned count)
{
    live[slot / SEGMENT_PAGES] += count;
    spill_charge(count * PAGE_BYTES);
}

/* A file's blocks mostly lie together, and then one call to the host frees them all. */
static void free_pages(swap_slot slot, unsigned count)
{
    static struct work punching = {.run = punch_freed};

    if (slot != freed.end) {
        punch_freed(NULL);
        freed.start = slot;
    }
    freed.end = slot + count;
    loop_schedule(&punching);
    spill_refund(count * PAGE_BYTES);
    if ((live[slot / SEGMENT_PAGES] -= count) == 0)
        first_empty = MIN(first_empty, slot / SEGMENT_PAGES);
}

static bool add_segments(void)
{
    size_t count = MIN(MAX(2 * segment_count, 64), SEGMENTS_MAX);
    uint16_t *grown = count > segment_count ? heap_resize(live, count * sizeof *live) : NULL;

    if (!grown)
        return false;
    memset(grown + segment_count, 0, (count - segment_count) * sizeof *live);
    live = grown;
    segment_count = count;
    return true;
}

/* The first slot of an empty one, or 0. */
static swap_slot find_segment(void)
{
    if (file.fd < 0 && spill_open(true, &file)) {
        file.fd = -1;
        return 0;
    }
    punch_freed(NULL);
    while (first_empty < segment_count && live[first_empty])
        first_empty++;
    if (first_empty >= segment_count && !add_segments())
        return 0;
    if ((first_empty + 1) * SEGMENT_PAGES == segment_end)
        next = segment_end = 0; /* it was being filled */
    return first_empty * SEGMENT_PAGES;
}

/* Takes the first run of bits out of `*pages`. False if there is none. */
static bool next_run(uint32_t *pages, unsigned *first, unsigned *count)
{
    if (!*pages)
        return false;
    *first = __builtin_ctz(*pages);
    *count = __builtin_ctz(~(*pages >> *first));
    *pages &= ~(((1u << *count) - 1) << *first);
    return true;
}

swap_slot swap_out(const char *bytes, size_t len, uint32_t pages)
{
    unsigned span = 32 - __builtin_clz(pages), first, count;

    if (spill_room() < __builtin_popcount(pages) * PAGE_BYTES)
        return 0;
    if (next + span > segment_end) {
        next = find_segment();
        segment_end = next ? next + SEGMENT_PAGES : 0;
    }

    swap_slot slot = next;

    if (!slot)
        return 0;
    next += span;
    take_pages(slot, __builtin_popcount(pages));
    for (uint32_t left = pages; next_run(&left, &first, &count);) {
        size_t run = MIN(count * PAGE_BYTES, len - first * PAGE_BYTES);

        if (spill_write(file, bytes + first * PAGE_BYTES, run, offset_of(slot + first)) < run) {
            swap_free(slot, pages);
            return 0;
        }
    }
    return slot;
}

int swap_in(swap_slot slot, uint32_t pages, char *block, size_t start, size_t end)
{
    for (unsigned first, count; start < end && next_run(&pages, &first, &count);) {
        size_t from = MIN(MAX(start, first * PAGE_BYTES), end);
        size_t to = MIN(MAX(from, (first + count) * PAGE_BYTES), end);

        memset(block + start, 0, from - start);
        if (from < to && pread(file.fd, block + from, to - from, offset_of(slot) + (off_t)from) !=
                             (ssize_t)(to - from))
            return -EIO;
        start = to;
    }
    memset(block + start, 0, end - start);
    return 0;
}

void swap_free(swap_slot slot, uint32_t pages)
{
    for (unsigned first, count; next_run(&pages, &first, &count);)
        free_pages(slot + first, count);
}

void *swap_map_segment(swap_slot *slot)
{
    if (spill_room() < SEGMENT_BYTES || !(*slot = find_segment()))
        return NULL;

    off_t start = offset_of(*slot), end = start + (off_t)SEGMENT_BYTES;
    void *memory = MAP_FAILED;

    take_pages(*slot, SEGMENT_PAGES);
    /* The write makes the file long enough. */
    if (spill_reserve(file, start, end) == 0 && spill_write(file, "", 1, end - 1))
        memory = mmap(NULL, SEGMENT_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, file.fd, start);
    if (memory != MAP_FAILED)
        return memory;
    free_pages(*slot, SEGMENT_PAGES);
    return NULL;
}

void swap_unmap_segment(void *memory, swap_slot slot)
{
    munmap(memory, SEGMENT_BYTES);
    free_pages(slot, SEGMENT_PAGES);
}
