#include "helpers/git/table.h"

#include <search.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/host/words.h"
#include "helpers/confine/refuse.h"

char *format(const char *pattern, ...)
{
    char *text;
    va_list args;

    va_start(args, pattern);
    if (vasprintf(&text, pattern, args) < 0)
        text = NULL;
    va_end(args);
    return allocated(text);
}

const char *after(const char *text, const char *prefix)
{
    return text && strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

bool ends_with(const char *text, const char *suffix)
{
    return strlen(text) >= strlen(suffix) &&
           strcmp(text + strlen(text) - strlen(suffix), suffix) == 0;
}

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

    struct row *row = allocated(malloc(sizeof *row));

    *row = (struct row){key, (void *)value};
    table->rows = array_grow(table->rows, table->count, sizeof(struct row *));
    table->rows[table->count++] = row;
    return allocated(tsearch(row, &table->tree, compare_rows));
}

static int compare_places(const void *a, const void *b)
{
    return compare_rows(*(struct row *const *)a, *(struct row *const *)b);
}

void table_sort(struct table *table)
{
    if (table->count)
        qsort(table->rows, table->count, sizeof(struct row *), compare_places);
}
