#include "helpers/commit/review.h"

#include <errno.h>
#include <string.h>

#include "base/host/message.h"
#include "helpers/commit/commit.h"
#include "helpers/commit/conflict.h"
#include "helpers/commit/held.h"

#define LEFT_SHOWN_MAX 100

static const struct {
    const char *name, *why;
    bool fails;
} fates[] = {
    [FATE_HIDDEN] = {"hidden", "it is hidden (--show)", false},
    [FATE_HELD] = {"held", NULL /* see held.h */, false},
    [FATE_CONFLICT] = {"conflict", "conflict: it has changed on the host too (apply --force)",
                       true},
    [FATE_FAILED] = {"failed", "cannot write it", true},
    [FATE_LOST] = {"lost", "the sandbox cannot read it", true},
    [FATE_NEEDED] = {"needed", "its new name was not written", false},
    [FATE_STRANDED] = {"stranded", "its new name cannot be written", false},
    [FATE_OCCUPIED] = {"occupied", "it still holds files", false},
    [FATE_TOGETHER] = {"together", "it goes with a change that was not written", false},
};

static void add_path(struct text *out, const char *key, const char *prefix,
                     const struct change *change)
{
    char path[2 * PATH_MAX];
    size_t len = strlen(prefix);

    if (*change->path)
        (void)snprintf(path, sizeof path, "%s%s", prefix, change->path);
    else
        (void)snprintf(path, sizeof path, "%.*s", (int)(len - (len > 1)), prefix);
    fields_add(out, key, *path ? path : ".");
}

/* The sentry sends a file that has only gained a name, or is mapped to be written, just in case. */
static bool is_as_it_was(struct site *site, const struct change *change)
{
    const struct change_record *head = &change->file->head;
    struct stat st;

    if (S_ISDIR(head->mode))
        return change->gone->head.base == stamp_of_directory(head->mode);
    return site && site_stat(site, change->path, &st) == 0 &&
           (change_has(change, KEEPS_MTIME) ||
            (st.st_mtim.tv_sec == head->mtime_sec && st.st_mtim.tv_nsec == head->mtime_nsec)) &&
           change_is_moot(site, change, &st);
}

void review_list(struct site *site, const struct change_set *set, const char *prefix,
                 struct text *out)
{
    changes_for_each(change, set) {
        if (change->fate == FATE_HIDDEN || change->fate == FATE_DONE ||
            (change->gone && change->file && is_as_it_was(site, change)))
            continue;
        add_path(out, "path", prefix, change);
        fields_add(out, "change",
                   !change->gone                               ? "A"
                   : change->file || change->fate == FATE_LOST ? "C"
                                                               : "D");
        if (change->fate == FATE_HELD)
            fields_add(out, "held", "1");
    }
    if (site)
        site_leave(site);
}

static bool is_only_held(const struct change_set *set)
{
    changes_for_each(change, set)
        if (change->fate == FATE_OPEN || change->fate == FATE_CONFLICT ||
            change->fate == FATE_FAILED)
            return false;
    return true;
}

/* Where nothing has failed: does it stay for a held change, which is in it or was moved from it? */
static bool waits_for_held(const struct change_set *set, const struct change *change)
{
    if (change->fate != FATE_OCCUPIED)
        return change->fate == FATE_NEEDED;
    for (const struct change *below = change, *end = change_set_end_of(set, change); ++below < end;)
        if (below->fate == FATE_HELD || below->fate == FATE_NEEDED)
            return true;
    return false;
}

bool review_commit(const struct change_set *set, const char *prefix, struct text *out)
{
    bool whole = true, only_held = is_only_held(set);

    changes_for_each(change, set) {
        if (change->fate == FATE_DONE && change->merged)
            add_path(out, "merged", prefix, change);
        if (change->fate <= FATE_DONE)
            continue;
        add_path(out, "path", prefix, change);
        fields_add(out, "left", fates[change->fate].name);
        if (change->why)
            fields_add(out, "why", change->why);
        if (only_held && waits_for_held(set, change))
            fields_add(out, "held", "1");
        if (change->fate == FATE_FAILED || change->fate == FATE_LOST)
            fields_add(out, "error", strerror(-change->error));
        whole = whole && !fates[change->fate].fails;
    }
    return whole;
}

/* How many bytes at `text` can be written as they are. */
static size_t plain_len(const char *text)
{
    return *text == '"' || *text == '\\' ? 0
                                         : printable_len((const uint8_t *)text, strnlen(text, 4));
}

void print_path(FILE *out, const char *prefix, const char *path)
{
    const char *at = path;

    while (*at && plain_len(at))
        at += plain_len(at);
    if (!*at) {
        (void)fprintf(out, "%s%s", prefix, path);
        return;
    }
    (void)fprintf(out, "\"%s", prefix);
    for (size_t len; *path; path += MAX(len, 1)) {
        if ((len = plain_len(path)))
            (void)fwrite(path, len, 1, out);
        else if (*path == '"' || *path == '\\')
            (void)fprintf(out, "\\%c", *path);
        else
            (void)fprintf(out, "\\%03o", (uint8_t)*path);
    }
    (void)fputc('"', out);
}

void review_print_list(struct fields list, FILE *out)
{
    for (struct fields record; fields_take_record(&list, "path", &record);) {
        (void)fprintf(out, "%.1s ", fields_get(record, "change") ?: "?");
        print_path(out, "", fields_get(record, "path"));
        (void)fputc('\n', out);
    }
}

bool review_print_left(struct fields left)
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

static void tell_kept(const struct kept *kept, const struct site *site)
{
    complain(0, "what was not written is kept: cordon apply %s %s", shell_word(kept->path),
             shell_word(site->path));
}

static bool keep_rest(struct site *site, const struct change_set *set, struct fields left)
{
    struct kept rest;
    int error = store_remainder(&rest, site, set);

    if (error)
        complain_errno(error, "cannot keep what was not written");
    else if (*rest.path && !(left.len && is_only_held(set)))
        tell_kept(&rest, site);
    held_tell(left, "apply",
              error ? NULL : word_printf("%s %s", shell_word(rest.path), shell_word(site->path)));
    store_release(&rest, true);
    return !error;
}

bool commit_and_tell(struct site *site, struct change_set *set, const char *prefix,
                     struct kept *journal)
{
    AUTO_TEXT struct text left = {0};
    int error = commit_run(site, set);
    bool whole = review_commit(set, prefix, &left);

    if (error)
        complain_errno(error, "cannot commit to %s", site->path);
    review_print_left(fields_of(&left));

    bool kept = keep_rest(site, set, fields_of(&left));

    if (!kept && *journal->path)
        tell_kept(journal, site);
    store_release(journal, !kept);
    return whole && !error;
}

void review_overtaken(struct site *site, const struct change_set *set, const char *prefix)
{
    changes_for_each(change, set) {
        if (change->fate != FATE_CONFLICT || change->error != RECEIPT_OVERTAKEN || !change->file)
            continue;

        struct kept kept;

        if (store_remainder(&kept, site, set) == 0 && *kept.path)
            notice("the host wrote to %s%s after the sandbox did; `cordon kept` lists the "
                   "sandbox's version",
                   prefix, change->path);
        store_release(&kept, true);
        return;
    }
}
