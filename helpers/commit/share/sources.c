#include "helpers/commit/share/sources.h"

static int compare_bases(const void *first, const void *second)
{
    file_stamp a = change_base(*(struct change *const *)first),
               b = change_base(*(struct change *const *)second);

    return (a > b) - (a < b);
}

/* The index in `by_base` of the first whose base is not below this. */
static size_t first_based_on(const struct sources *sources, file_stamp base)
{
    size_t low = 0;

    for (size_t count = sources->count; count; count /= 2) {
        if (change_base(sources->by_base[low + count / 2]) < base) {
            low += count / 2 + 1;
            count--;
        }
    }
    return low;
}

static void spare(struct sources *sources, struct change *change, file_stamp stamp, enum fate fate)
{
    /* A file that merely gained a name stays where it is anyway. */
    if (change->fate != FATE_OPEN ||
        (change->file && stamp > STAMP_ANY && change->file->head.base == stamp))
        return;
    change->fate = fate;
    if (change->file)
        sources->stack[sources->depth++] = change;
}

/* Each of a file's names has the same stamp. */
static void spare_stamped(struct sources *sources, file_stamp stamp, enum fate fate)
{
    size_t i = stamp > STAMP_ANY ? first_based_on(sources, stamp) : sources->count;

    for (; i < sources->count && change_base(sources->by_base[i]) == stamp &&
           !sources->by_base[i]->is_source;
         i++) {
        sources->by_base[i]->is_source = true;
        spare(sources, sources->by_base[i], stamp, fate);
    }
}

void sources_spare(struct sources *sources, const struct change *unwritten, enum fate fate)
{
    if (unwritten->file)
        sources->stack[sources->depth++] = unwritten;
    while (sources->depth) {
        unwritten = sources->stack[--sources->depth];
        if (unwritten->arrived)
            continue;
        if (unwritten->source)
            spare(sources, unwritten->source, STAMP_ABSENT, fate);
        spare_stamped(sources, unwritten->file->head.base, fate);
    }
}

struct sources sources_of(const struct change_set *set)
{
    struct change **lists = word_alloc_zeroed((2 * set->count + 1) * sizeof *lists);
    size_t count = 0;

    changes_for_each(change, set)
        if (change->gone)
            lists[count++] = change;
    qsort(lists, count, sizeof *lists, compare_bases);
    return (struct sources){lists, count, (const struct change **)lists + set->count, 0};
}

void sources_strand(const struct change_set *set)
{
    struct sources sources = {0};

    for (size_t i = 0; i < set->record_count; i++) {
        const struct record *record = &set->records[i];
        const struct change *change = record->change;
        bool is_final = (change->fate == FATE_HIDDEN || change->fate == FATE_LOST) && change->file;

        if (!is_final && record->head.kind != RECORD_LOST)
            continue;
        if (!sources.by_base)
            sources = sources_of(set);
        if (record->head.kind == RECORD_LOST)
            spare_stamped(&sources, record->head.base, FATE_STRANDED);
        sources_spare(&sources, change, FATE_STRANDED);
    }
    free(sources.by_base);
}
