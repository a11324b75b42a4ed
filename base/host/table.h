/* Tables that are keyed by strings, for programs that do one job. As in words.h, nothing is freed.
 */
#pragma once

#include "base/host/words.h"

struct row {
    const char *key;
    void *value;
};

/* All zeroes is empty. */
struct table {
    struct row *rows; /* in the order of their adding, or of their keys after table_sort */
    size_t count;
    void *tree;
};

/* The value, or NULL. */
void *table_find(const struct table *table, const char *key);
/* Borrows `key`. False if it was there already. */
bool table_add(struct table *table, const char *key, const void *value);
void table_sort(struct table *table);

/* Rows may be added meanwhile, and are visited too. */
#define table_for_each(type, item, table)                                                          \
    for (type * item, **item##_once = &(item); item##_once; item##_once = NULL)                    \
        for (size_t item##_at = 0;                                                                 \
             item##_at < (table)->count && ((item) = (table)->rows[item##_at].value); item##_at++)
