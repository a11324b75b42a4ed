#include "base/host/table.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

static int compare_rows(const void *a, const void *b)
{
    return strcmp(((const struct row *)a)->key, ((const struct row *)b)->key);
}

void *table_find(const struct table *table, const char *key)
{
    struct row **found = tfind(&(struct row){key, NULL}, &table->tree, compare_rows);

    return found ? (*found)->value : NULL;
}

bool table_add(struct table *table, const char *key, const void *value)
{
    if (table_find(table, key))
        return false;

    struct row *row = word_alloc_zeroed(sizeof *row);

    table->rows = array_grow(table->rows, table->count, sizeof *row);
    table->rows[table->count++] = *row = (struct row){key, (void *)value};
    return must_allocate(tsearch(row, &table->tree, compare_rows));
}

void table_sort(struct table *table)
{
    if (table->count)
        qsort(table->rows, table->count, sizeof *table->rows, compare_rows);
}
