/*
 * Asks `cordon-git programs` what git's configuration names. Repositories are looked for above the
 * share, on the way to each change, and among the first names from the top down. The answer stands
 * until the repositories or a file that it was read from are different.
 */
#include <xxhash.h>

#include "helpers/commit/guard/git.h"
#include "helpers/commit/share/broker.h"

#define SEARCH_NAMES         2000
#define SEARCH_NAMES_IN_STEP 200 /* each fsync pays for it */

static struct {
    struct text answer;
    uint64_t tops, sources; /* hashes */
} cache;

static void add_top(struct text *tops, const char *root, const char *path, size_t len)
{
    text_printf(tops, "top=%s/%.*s%c", root, (int)len, path, 0);
}

static void find_above(struct text *tops, const struct share *share)
{
    for (const char *end = share->path; (end = strchr(end, '/')); end++)
        if (access(path_printf("%.*s/.git", (int)(end - share->path), share->path).text, F_OK) == 0)
            add_top(tops, "", share->path + 1, end - share->path);
}

static void find_near_changes(struct text *tops, struct share *share, const struct change_set *set)
{
    const char *previous = "";

    changes_for_each(change, set) {
        for (const char *end = change->path; (end = strchr(end, '/')); end++) {
            size_t len = end + 1 - change->path;

            if (len >= 5 && strncmp(end - 4, ".git/", 5) == 0 && (len == 5 || end[-5] == '/'))
                break;
            if (strncmp(previous, change->path, len) != 0 &&
                git_starts_at(share, set, change->path, len))
                add_top(tops, share->path, change->path, len);
        }
        previous = change->path;
    }
}

static void find_from_top(struct text *tops, const struct share *share)
{
    AUTO_TEXT struct text queue = {0};
    long left = share->in_step ? SEARCH_NAMES_IN_STEP : SEARCH_NAMES;
    char path[PATH_MAX];

    text_append(&queue, share->path, strlen(share->path) + 1);
    for (size_t at = 0; at < queue.len && left > 0; at += strlen(queue.data + at) + 1) {
        (void)snprintf(path, sizeof path, "%s", queue.data + at);

        AUTO_DIR DIR *dir = opendir(path);

        for (const struct dirent *entry; dir && left-- > 0 && (entry = readdir(dir));) {
            if (at && (strcmp(entry->d_name, ".git") == 0 || strcmp(entry->d_name, "HEAD") == 0))
                add_top(tops, path, "", 0);
            else if (entry->d_type == DT_DIR && *entry->d_name != '.')
                text_printf(&queue, "%s/%s%c", path, entry->d_name, 0);
        }
    }
}

static uint64_t hash_sources(void)
{
    uint64_t hash = 0;
    struct stat st;

    fields_for_each(path, fields_of(&cache.answer), "source") {
        file_stamp stamp = stat(path, &st) ? STAMP_ABSENT : stamp_of(&st);

        hash = XXH3_64bits_withSeed(&stamp, sizeof stamp, hash);
    }
    return hash;
}

static void ask(const struct share *share, const struct text *tops)
{
    const struct helper_job job = {
        "read git's configuration for", share->path, {"cordon-git", "programs"}};

    text_release(&cache.answer);
    if (broker_run(&job, tops, &cache.answer) ||
        (cache.answer.len && cache.answer.data[cache.answer.len - 1]))
        text_release(&cache.answer);
}

void git_each_program(struct share *share, const struct change_set *set,
                      void (*visit)(void *context, const char *path), void *context)
{
    AUTO_TEXT struct text tops = {0};
    struct stat st;

    find_above(&tops, share);
    if (git_starts_at(share, set, "", 0))
        add_top(&tops, share->path, "", 0);
    find_near_changes(&tops, share, set);
    find_from_top(&tops, share);

    uint64_t hash = XXH3_64bits(tops.data, tops.len);

    if (!cache.answer.len || cache.tops != hash || cache.sources != hash_sources())
        ask(share, &tops);

    struct fields answer = fields_of(&cache.answer);

    cache.tops = hash;
    cache.sources = hash_sources();
    share->git_is_unread = !answer.len || fields_get(answer, "unread");
    fields_for_each(path, answer, "path")
        visit(context, path);
    fields_for_each(path, answer, "program")
        if (stat(path, &st) || !S_ISDIR(st.st_mode))
            visit(context, path);
    fields_for_each(path, answer, "argument")
        if (stat(path, &st) == 0 && S_ISREG(st.st_mode))
            visit(context, path);
}
