#include "abi/helpers/listing.h"

#include "base/host/message.h"

/* Up to so many files are named one by one. More are counted by their dot-named directories. */
#define FILES_NAMED_MAX 12
#define NAME_BYTES_MAX  120
#define LIST_BYTES_MAX  600

/* A directory goes without saying if something in it is named. */
static struct words held_files(struct fields left)
{
    struct words files = {0};

    for (struct fields record; fields_take_record(&left, "path", &record);) {
        const char *path = fields_get(record, "path");

        if (strcmp(fields_get(record, "left") ?: "", "held") != 0)
            continue;
        if (files.count && path_is_within(path, files.items[files.count - 1]))
            files.count--;
        words_add(&files, path);
    }
    return files;
}

/* The length of the way into the first dot-named directory, with its slash; or 0. */
static size_t group_len(const char *path)
{
    const char *dot = *path == '.' ? path : strstr(path, "/.");
    const char *slash = dot ? strchr(dot + 1, '/') : NULL;

    return slash ? slash + 1 - path : 0;
}

/* Returns how many of them it has named. */
static size_t name_some(char *list, struct words files)
{
    size_t named = 0;

    for (char *at = list; at < list + LIST_BYTES_MAX && named < files.count;) {
        const char *path = files.items[named];
        size_t len = files.count > FILES_NAMED_MAX ? group_len(path) : 0, count = 1;

        while (len && named + count < files.count &&
               strncmp(files.items[named + count], path, len) == 0)
            count++;
        len = count > 1 ? len : strlen(path);
        at = shell_quote(stpcpy(at, named ? ", " : ""),
                         path_printf("%.*s%s", (int)MIN(len, NAME_BYTES_MAX), path,
                                     len > NAME_BYTES_MAX ? "..." : "")
                             .text);
        if (count > 1)
            at += sprintf(at, " (%zu)", count);
        named += count;
    }
    return named;
}

void held_tell(struct fields left, const char *verb, const char *operands)
{
    char list[LIST_BYTES_MAX + 5 * NAME_BYTES_MAX];
    struct words files = held_files(left);
    size_t more = files.count - name_some(list, files);

    if (files.count)
        complain(0, "%s%s: held back, since the host could run or follow %s%s", list,
                 more ? word_printf(" and %zu more", more) : "", files.count > 1 ? "them" : "it",
                 operands ? word_printf("; to release: cordon %s %s --release '**'", verb, operands)
                          : "");
    free(files.items);
}
