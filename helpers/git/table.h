/* Strings, and tables that are keyed by them. Nothing is freed; without memory, the job refuses. */
#pragma once

#include "base/compiler.h"

PRINTF(1, 2) char *format(const char *pattern, ...);
/* What follows `prefix` in `text`, or NULL if it does not start so. */
const char *after(const char *text, const char *prefix);
bool ends_with(const char *text, const char *suffix);

struct row {
    const char *key;
    void *value;
};

/* All zeroes is empty. */
struct table {
    struct row **rows; /* in the order of their adding, or of their keys after table_sort */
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
             item##_at < (table)->count && ((item) = (table)->rows[item##_at]->value);             \
             item##_at++)
