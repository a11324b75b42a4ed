#include "vfs/writeback/edits.h"

#include <errno.h>

#include "base/heap.h"

static int compare_ends(const struct range *a, const struct range *b)
{
    return (a->end > b->end) - (a->end < b->end);
}

RB_GENERATE_INTERNAL(range_tree, range, by_end, compare_ends, __attribute__((unused)) static)

static struct range *spare;

static struct range *first_reaching(const struct edits *edits, off_t offset)
{
    return RB_NFIND(range_tree, (struct range_tree *)&edits->written,
                    &(struct range){.end = offset});
}

struct range *edits_after(const struct edits *edits, off_t offset)
{
    return offset < INT64_MAX ? first_reaching(edits, offset + 1) : NULL;
}

static void forget(struct edits *edits, struct range *range)
{
    RB_REMOVE(range_tree, &edits->written, range);
    heap_free(spare);
    spare = range;
}

int edits_prepare(void)
{
    spare = spare ?: heap_new(struct range);
    return spare ? 0 : -ENOMEM;
}

void edits_write(struct edits *edits, off_t start, off_t end)
{
    if (start >= end)
        return;
    edits->reach = MAX(edits->reach, end); /* even if a hole is then punched there */
    for (struct range *met; (met = first_reaching(edits, start)) && met->start <= end;) {
        start = MIN(start, met->start);
        end = MAX(end, met->end);
        forget(edits, met);
    }
    *spare = (struct range){.start = start, .end = end};
    RB_INSERT(range_tree, &edits->written, TAKE(spare));
}

static void forget_from(struct edits *edits, off_t size)
{
    for (struct range *range; (range = edits_after(edits, size));) {
        if (range->start < size)
            range->end = size;
        else
            forget(edits, range);
    }
    edits->tail = 0;
    edits->reach = size;
}

void edits_truncate(struct edits *edits, off_t size)
{
    forget_from(edits, size);
    edits->cut = edits->truncated ? MIN(edits->cut, size) : size;
    edits->truncated = true;
}

void edits_clear(struct edits *edits)
{
    forget_from(edits, 0);
    edits->truncated = false;
}

bool edits_are_in_tail(const struct edits *edits)
{
    return RB_EMPTY(&edits->written) && !edits->truncated && !edits->reach;
}
