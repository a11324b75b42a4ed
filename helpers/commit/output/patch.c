/* Writes each file's headers and both of its texts for `cordon-git diff`, which adds the hunks. */
#include "helpers/commit/output/patch.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "abi/helpers/listing.h"
#include "abi/secrets/git_tokens.h"
#include "abi/warden/live.h"
#include "base/host/message.h"
#include "helpers/commit/share/broker.h"
#include "helpers/commit/share/fetch.h"
#include "helpers/commit/write/conflict.h"

#define TEXT_MAX    (8 * MIB) /* a larger file counts as binary */
#define BATCH_BYTES (32 * MIB)

/* One version of a file. */
struct side {
    mode_t mode; /* as git has it, or 0 if there is no file */
    bool binary;
    char *text;
    size_t len;
};

static void side_release(struct side *side)
{
    free(side->text);
}

/* Takes over `text`, which is NULL if the file is too large or cannot be read. */
static struct side side_of(mode_t mode, uint64_t len, char *text)
{
    return (struct side){S_ISLNK(mode) ? S_IFLNK : S_IFREG | (mode & S_IXUSR ? 0755 : 0644),
                         !text || strlen(text) != len, text, len};
}

static struct side read_old(struct share *share, const char *path)
{
    char target[PATH_MAX], *text = NULL;
    struct stat st;

    if (share_stat(share, path, &st) || (!S_ISREG(st.st_mode) && !S_ISLNK(st.st_mode)))
        return (struct side){0};
    if (S_ISREG(st.st_mode))
        text = share_contents(share, path, TEXT_MAX, &st);
    else if (share_read_link(share, path, target) > 0)
        text = strdup(target);

    struct side side = side_of(st.st_mode, st.st_size, text);

    /* The guest saw git's logs without their tokens, and may be the one who reads this. */
    if (text && (strstr(path, ".git/") || secrecy_of_share(share->path) == SECRECY_GIT))
        git_tokens_remove(text, side.len, false);
    return side;
}

static struct side read_new(const struct change *change)
{
    mode_t type = change_new_type(change);
    char target[PATH_MAX];

    if (!S_ISREG(type) && !S_ISLNK(type))
        return (struct side){0};
    return side_of(change->file->head.mode, change->file->head.size,
                   S_ISLNK(type) ? strdup(record_target(change->file, target))
                                 : record_contents(change->file, TEXT_MAX));
}

static void print_name(FILE *out, const char *before, const char *prefix, const char *path,
                       const struct side *side)
{
    (void)fputs(before, out);
    if (side->mode)
        print_path(out, prefix, path);
    else
        (void)fputs("/dev/null", out);
}

static void print_header(FILE *out, const char *path, const struct side *old,
                         const struct side *new)
{
    (void)fputs("diff --git ", out);
    print_path(out, "a/", path);
    (void)fputc(' ', out);
    print_path(out, "b/", path);
    if (!old->mode || !new->mode)
        (void)fprintf(out, "\n%s file mode %o", old->mode ? "deleted" : "new",
                      old->mode | new->mode);
    else if (old->mode != new->mode)
        (void)fprintf(out, "\nold mode %o\nnew mode %o", old->mode, new->mode);
    (void)fputc('\n', out);
}

static void print_file(FILE *out, const char *path, const struct side *old, const struct side *new,
                       bool same)
{
    const char *end = strchr(path, ' ') ? "\t\n" : "\n"; /* which tells `patch` where a name ends */

    if (same && old->mode == new->mode)
        return;
    print_header(out, path, old, new);
    if (same)
        return;
    if (old->binary || new->binary) {
        print_name(out, "Binary files ", "a/", path, old);
        print_name(out, " and ", "b/", path, new);
        (void)fputs(" differ\n", out);
        return;
    }
    if (!old->len && !new->len)
        return;
    print_name(out, "--- ", "a/", path, old);
    (void)fputs(old->mode ? end : "\n", out);
    print_name(out, "+++ ", "b/", path, new);
    (void)fputs(new->mode ? end : "\n", out);
    (void)fprintf(out, "%c%s%c%s%c", 0, old->text ?: "", 0, new->text ?: "", 0);
}

static void print_change(FILE *out, struct share *share, const struct change *change)
{
    CLEANUP(side_release) struct side old = read_old(share, change->path);
    CLEANUP(side_release) struct side new = read_new(change);
    const struct side none = {0};
    struct stat st;
    bool same = new.mode && !share_stat(share, change->path, &st) &&
                change_has_contents(share, change, &st);

    if (old.mode && new.mode && S_ISLNK(old.mode) != S_ISLNK(new.mode)) {
        print_file(out, change->path, &old, &none, false);
        print_file(out, change->path, &none, &new, false);
    } else if (old.mode || new.mode) {
        print_file(out, change->path, &old, &new, same);
    }
}

/* Adds the changes from `*next` on, as far as they make one batch. */
static int add_batch(struct share *share, const struct change **next, const struct change *end,
                     struct text *patch)
{
    FILE *out = fdopen(memfd_holding(NULL, 0), "w");
    int error = out ? 0 : -ENOMEM;

    for (; !error && *next < end && ftell(out) < (long)BATCH_BYTES; ++*next) {
        const struct change *change = *next;
        bool is_gits = strncmp(change->path, ".git/", 5) == 0 || strstr(change->path, "/.git/");

        if (change->why) {
            print_path(out, "# ", change->path);
            print_path(out, " is held back: ", change->why);
            (void)fputc('\n', out);
        }
        if (change->fate == FATE_HELD || (change->fate == FATE_OPEN && !is_gits))
            print_change(out, share, change);
    }
    if (!error && (fflush(out) || ferror(out)))
        error = -ENOMEM;

    const char *const args[] = {"cordon-git", "diff", NULL};
    AUTO_CLOSE int hunks = error ?: broker_run(args, fileno(out), "compare files in", share->path);

    if (out)
        (void)fclose(out);
    return hunks < 0 ? hunks : read_whole(hunks, LIVE_REPLY_MAX - patch->len, patch);
}

int patch_add(struct share *share, struct change_set *set, struct text *fields)
{
    AUTO_TEXT struct text patch = {0};
    int error = fetch_kept_data(share, set, TEXT_MAX, NULL);

    for (const struct change *next = set->changes;
         !error && next && next < set->changes + set->count;)
        error = add_batch(share, &next, set->changes + set->count, &patch);
    share_leave(share);
    if (!error)
        fields_add(fields, "patch", patch.data ?: "");
    return error;
}
