#include "abi/helpers/listing.h"

#include <string.h>
#include <unistd.h>

#include "base/host/message.h"

#define LEFT_SHOWN_MAX 100

const struct fate_words fates[] = {
    [FATE_HIDDEN] = {"hidden", "it is hidden (--show)", false},
    [FATE_HELD] = {"held", NULL /* see held_tell */, false},
    [FATE_CONFLICT] = {"conflict", "conflict: it has changed on the host too (apply --force)",
                       true},
    [FATE_FAILED] = {"failed", "cannot write it", true},
    [FATE_LOST] = {"lost", "the sandbox cannot read it", true},
    [FATE_NEEDED] = {"needed", "its new name was not written", false},
    [FATE_STRANDED] = {"stranded", "its new name cannot be written", false},
    [FATE_OCCUPIED] = {"occupied", "it still holds files", false},
    [FATE_TOGETHER] = {"together", "it goes with a change that was not written", false},
};

char *path_quoted(const char *prefix, const char *path)
{
    char *quoted = word_alloc(strlen(prefix) + 4 * strlen(path) + sizeof "\"\"");
    char *at = stpcpy(stpcpy(quoted, "\""), prefix);

    for (size_t len; *path; path += MAX(len, 1)) {
        len = printable_len((const uint8_t *)path, strnlen(path, 4));
        if (*path == '"' || *path == '\\')
            *at++ = '\\';
        at = len ? mempcpy(at, path, len) : at + sprintf(at, "\\%03o", (uint8_t)*path);
    }
    stpcpy(at, memchr(quoted, '\\', at - quoted) ? "\"" : "");
    return *at ? quoted : memmove(quoted, quoted + 1, at - quoted);
}

void listing_print(struct fields list, FILE *out)
{
    for (struct fields record; fields_take_record(&list, "path", &record);) {
        AUTO_BYTES char *path = path_quoted("", fields_get(record, "path"));

        (void)fprintf(out, "%.1s %s\n", fields_get(record, "change") ?: "?", path);
    }
}

bool listing_tell_left(struct fields left)
{
    size_t count = 0, together = 0;
    bool whole = true;

    fields_for_each(path, left, "merged")
        notice("merged with the host's edits: %s", path);
    for (struct fields record; fields_take_record(&left, "path", &record);) {
        const char *name = fields_get(record, "left") ?: "", *error = fields_get(record, "error");
        const char *why = fields_get(record, "why");
        size_t fate = ARRAY_SIZE(fates) - 1;

        while (fate > FATE_HIDDEN && strcmp(fates[fate].name, name) != 0)
            fate--;
        if (why) {
            complain(0, "not committed: %s: %s%s", fields_get(record, "path"),
                     fate == FATE_CONFLICT ? "conflict: " : "", why);
            whole = whole && !fates[fate].fails;
            continue;
        }
        together += fate == FATE_TOGETHER;
        if (fate == FATE_HELD || fate == FATE_TOGETHER || fields_number(record, "held", 0))
            continue;
        /* No number of lesser lines can crowd out the reason for a failure. */
        if (++count <= LEFT_SHOWN_MAX || (whole && fates[fate].fails))
            complain(0, "not committed: %s: %s%s%s", fields_get(record, "path"), fates[fate].why,
                     error ? ": " : "", error ?: "");
        whole = whole && !fates[fate].fails;
    }
    if (count > LEFT_SHOWN_MAX)
        complain(0, "not committed: %zu changes in all", count);
    if (together)
        complain(0,
                 "not committed: %zu more of the repository's files, which are written together or "
                 "not at all",
                 together);
    return whole;
}

void patch_show(const char *patch)
{
    if (!isatty(STDOUT_FILENO)) {
        (void)fputs(patch, stdout);
        return;
    }
    for (size_t len; *patch; patch += len + (patch[len] == '\n')) {
        AUTO_TEXT struct text line = {0};

        text_append_printable(&line, patch, len = strcspn(patch, "\n"));
        printf("%s%s", line.data ?: "", patch[len] ? "\n" : "");
    }
}
