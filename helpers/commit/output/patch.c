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

/* Leaves `text` zeroed, and NULL unless it is to be filled. */
static int side_begin(struct side *side, mode_t mode, uint64_t size)
{
    if (!S_ISREG(mode) && !S_ISLNK(mode))
        return 0;
    side->mode = S_ISLNK(mode) ? S_IFLNK : S_IFREG | (mode & S_IXUSR ? 0755 : 0644);
    side->binary = size > TEXT_MAX;
    if (side->binary)
        return 0;
    side->len = size;
    side->text = calloc(1, size + 1);
    return side->text ? 0 : -ENOMEM;
}

static int read_old(struct share *share, const char *path, struct side *side)
{
    struct spot spot;
    struct stat st;

    if (share_stat(share, path, &st) || share_find(share, path, &spot))
        return 0;

    int error = side_begin(side, st.st_mode, st.st_size);

    if (!side->text)
        return error;

    AUTO_CLOSE int fd = S_ISLNK(st.st_mode) ? -1 : share_read(share, path);
    ssize_t len = fd < 0 ? readlinkat(spot.dir, spot.name, side->text, side->len)
                         : pread(fd, side->text, side->len, 0);

    side->binary = len != (ssize_t)side->len || memchr(side->text, 0, side->len);
    /* The guest saw git's logs without their tokens, and may be the one who reads this. */
    if (strstr(path, ".git/") || secrecy_of_share(share->path) == SECRECY_GIT)
        git_tokens_remove(side->text, side->len, false);
    return 0;
}

static int read_new(const struct record *file, struct side *side)
{
    int error = file ? side_begin(side, file->head.mode, file->head.size) : 0;

    if (!side->text)
        return error;
    for (struct piece piece = {0}; record_next_piece(file, &piece);)
        memcpy(side->text + piece.offset, piece.bytes, piece.len);
    side->binary = memchr(side->text, 0, side->len);
    return 0;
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

static int print_change(FILE *out, struct share *share, const struct change *change)
{
    CLEANUP(side_release) struct side old = {0};
    CLEANUP(side_release) struct side new = {0};
    const struct side none = {0};
    struct stat st;
    int error = read_old(share, change->path, &old) ?: read_new(change->file, &new);

    if (error || (!old.mode && !new.mode))
        return error;
    if (old.mode && new.mode && S_ISLNK(old.mode) != S_ISLNK(new.mode)) {
        print_file(out, change->path, &old, &none, false);
        print_file(out, change->path, &none, &new, false);
        return 0;
    }

    bool same = new.mode && !share_stat(share, change->path, &st) &&
                change_has_contents(share, change, &st);

    print_file(out, change->path, &old, &new, same);
    return 0;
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
            error = print_change(out, share, change);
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
