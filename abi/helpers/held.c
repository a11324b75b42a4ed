#include "abi/helpers/listing.h"

#include <string.h>

#include "abi/stored/change_set.h"
#include "base/host/message.h"
#include "base/host/words.h"

/* Up to so many files are named one by one. More are counted by their dot-named directories. */
#define FILES_NAMED_MAX 12
#define NAME_BYTES_MAX  120
#define LIST_BYTES_MAX  600

static const char *next_held(struct fields *left)
{
    for (struct fields record; fields_take_record(left, "path", &record);)
        if (strcmp(fields_get(record, "left") ?: "", "held") == 0)
            return fields_get(record, "path");
    return NULL;
}

/* A directory goes without saying if something in it is named. */
static const char *next_file(struct fields *left)
{
    for (const char *path; (path = next_held(left));) {
        struct fields ahead = *left;
        const char *next = next_held(&ahead);

        if (!next || !path_is_within(next, path))
            return path;
    }
    return NULL;
}

/* The length of the way into the first dot-named directory, with its slash; or 0. */
static size_t group_len(const char *path)
{
    const char *dot = *path == '.' ? path : strstr(path, "/.");
    const char *slash = dot ? strchr(dot + 1, '/') : NULL;

    return slash ? slash + 1 - path : 0;
}

/* Takes the files that follow in the same directory. Returns how many. */
static size_t take_group(struct fields *left, const char *first, size_t len)
{
    struct fields ahead = *left;
    size_t count = 0;

    for (const char *path; (path = next_file(&ahead)) && strncmp(path, first, len) == 0; count++)
        *left = ahead;
    return count;
}

static char *add_name(char *at, const char *path, size_t len)
{
    char name[NAME_BYTES_MAX + sizeof "..."];

    (void)snprintf(name, sizeof name, "%.*s%s", (int)MIN(len, NAME_BYTES_MAX), path,
                   len > NAME_BYTES_MAX ? "..." : "");
    return shell_quote(at, name);
}

void held_tell(struct fields left, const char *verb, const char *operands)
{
    char list[LIST_BYTES_MAX + 5 * NAME_BYTES_MAX], *at = list;
    size_t total = 0, named = 0;

    for (struct fields rest = left; next_file(&rest);)
        total++;
    if (!total)
        return;
    for (const char *path; at < list + LIST_BYTES_MAX && (path = next_file(&left));) {
        size_t len = total > FILES_NAMED_MAX ? group_len(path) : 0;
        size_t count = 1 + (len ? take_group(&left, path, len) : 0);

        at = add_name(named ? stpcpy(at, ", ") : at, path, count > 1 ? len : strlen(path));
        if (count > 1)
            at += sprintf(at, " (%zu)", count);
        named += count;
    }
    if (named < total)
        (void)sprintf(at, " and %zu more", total - named);

    const char *them = total > 1 ? "them" : "it";

    if (operands)
        complain(0,
                 "%s: held back, since the host could run or follow %s; to release: cordon %s %s "
                 "--release '**'",
                 list, them, verb, operands);
    else
        complain(0, "%s: held back, since the host could run or follow %s", list, them);
}
