/* Writes each file's headers and both of its texts for `cordon-git diff`, which adds the hunks. */
#include <ctype.h>

#include "abi/secrets/git_tokens.h"
#include "abi/warden/live.h"
#include "helpers/commit/output/review.h"
#include "helpers/commit/share/broker.h"
#include "helpers/commit/share/fetch.h"
#include "helpers/commit/write/conflict.h"

#define TEXT_MAX    (8 * MIB) /* a larger file counts as binary */
#define BATCH_BYTES (32 * MIB)
#define PART_BYTES  (4 * MIB) /* for a reader who is waiting */

/* A file with a NUL is still text to a reader if at most one byte in this many is a control. */
#define CONTROLS_RATIO 32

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

    if (!S_ISREG(type) && !S_ISLNK(type))
        return (struct side){0};
    return side_of(change->file->head.mode, change->file->head.size,
                   S_ISLNK(type) ? strdup(record_target(change->file).text)
                                 : record_contents(change->file, TEXT_MAX));
}

static bool is_mostly_text(const struct side *side)
{
    size_t controls = 0;

    for (size_t i = 0; i < side->len; i++)
        controls += (uint8_t)side->text[i] < ' ' && !isspace(side->text[i]);
    return controls <= MAX(side->len / CONTROLS_RATIO, 1);
}

static void spell_out_nuls(struct side *side)
{
    char *spelt = word_alloc(side->len * strlen("\\x00") + 1), *end = stpcpy(spelt, side->text);

    for (const char *at = side->text; (at += strlen(at)) < side->text + side->len;)
        end = stpcpy(stpcpy(end, "\\x00"), ++at);
    free(side->text);
    *side = (struct side){side->mode, false, spelt, end - spelt};
}

/*
 * A shell or node runs a file that has a NUL in a comment, so that must not hide it from a reader.
 * The patch can then no longer be applied.
 */
static void make_readable(struct side *old, struct side *new)
{
    if ((old->binary && !old->text) || (new->binary && !new->text) ||
        (old->binary && !is_mostly_text(old)) || (new->binary && !old->len && !is_mostly_text(new)))
        return;
    if (old->binary)
        spell_out_nuls(old);
    if (new->binary)
        spell_out_nuls(new);
}

static void print_file(struct text *out, const char *path, const struct side *old,
                       const struct side *new, bool same)
{
    AUTO_BYTES char *a = path_quoted("a/", path), *b = path_quoted("b/", path);
    const char *from = old->mode ? a : "/dev/null", *to = new->mode ? b : "/dev/null";
    const char *end = strchr(path, ' ') ? "\t" : ""; /* which tells `patch` where a name ends */

    if (same && old->mode == new->mode)
        return;
    text_printf(out, "diff --git %s %s\n", a, b);
    if (!old->mode || !new->mode)
        text_printf(out, "%s file mode %o\n", old->mode ? "deleted" : "new", old->mode | new->mode);
    else if (old->mode != new->mode)
        text_printf(out, "old mode %o\nnew mode %o\n", old->mode, new->mode);
    if (same)
        return;
    if (old->binary || new->binary) {
        text_printf(out, "Binary files %s and %s differ\n", from, to);
    } else if (old->len || new->len) {
        text_printf(out, "--- %s%s\n+++ %s%s\n", from, old->mode ? end : "", to,
                    new->mode ? end : "");
        text_printf(out, "%c%s%c%s%c", 0, old->text ?: "", 0, new->text ?: "", 0);
    }
}

static void print_change(struct text *out, struct share *share, const struct change *change,
                         bool is_for_reading)
{
    CLEANUP(side_release) struct side old = read_old(share, change->path);
    CLEANUP(side_release) struct side new = read_new(change);
    const struct side none = {0};
    struct stat st;
    bool same = new.mode && !share_stat(share, change->path, &st) &&
                change_has_contents(share, change, &st);

    if (is_for_reading)
        make_readable(&old, &new);
    if (old.mode && new.mode && S_ISLNK(old.mode) != S_ISLNK(new.mode)) {
        print_file(out, change->path, &old, &none, false);
        print_file(out, change->path, &none, &new, false);
    } else if (old.mode || new.mode) {
        print_file(out, change->path, &old, &new, same);
    }
}

static void print_why(struct text *out, const struct change *change)
{
    if (!change->why)
        return;

    AUTO_BYTES char *path = path_quoted("# ", change->path);
    AUTO_BYTES char *why = path_quoted(" is held back: ", change->why);

    text_printf(out, "%s%s\n", path, why);
}

static void print_fate(struct text *out, const struct change *change)
{
    AUTO_BYTES char *path = path_quoted("# ", change->path);
    const char *why = change->why ?: fates[change->fate].why ?: "it is held back";

    if (change->fate > FATE_DONE)
        text_printf(out, "%s would not be written: %.*s\n", path, (int)strcspn(why, "\n"), why);
}

/* Empties the batch. */
static int add_hunks(struct share *share, struct text *batch, struct text *out)
{
    const struct helper_job job = {"compare files in", share->path, {"cordon-git", "diff"}};
    int error = batch->len || batch->failed ? broker_run(&job, batch, out) : 0;

    text_release(batch);
    share_leave(share);
    return error;
}

int patch_add(struct share *share, struct change_set *set, struct text *fields)
{
    AUTO_TEXT struct text patch = {0}, batch = {0};
    int error = fetch_kept_data(share, set, TEXT_MAX);

    for (size_t i = 0; !error && i < set->count; i++) {
        const struct change *change = &set->changes[i];

        print_why(&batch, change);
        if (change->fate == FATE_HELD ||
            (change->fate == FATE_OPEN && !change_is_in_dot_git(change)))
            print_change(&batch, share, change, false);
        if (batch.len >= BATCH_BYTES || i + 1 == set->count)
            error = add_hunks(share, &batch, &patch) ?: patch.len > LIVE_REPLY_MAX ? -EMSGSIZE : 0;
    }
    if (!error)
        fields_add(fields, "patch", patch.data ?: "");
    return error;
}

long patch_some(struct share *share, const struct changed_file *files, size_t count,
                struct text *out)
{
    AUTO_TEXT struct text batch = {0};
    size_t done = 0;

    for (; done < count && batch.len < PART_BYTES; done++) {
        print_fate(&batch, files[done].change);
        if (!(FATES_FINAL & 1U << files[done].change->fate))
            print_change(&batch, share, files[done].change, true);
    }
    return add_hunks(share, &batch, out) ?: (long)done;
}

static size_t lines_in(const struct side *side)
{
    size_t count = side->len && side->text[side->len - 1] != '\n';

    for (size_t i = 0; i < side->len; i++)
        count += side->text[i] == '\n';
    return count;
}

/* Only a file that has two texts needs comparing. Its header is its number. */
static void count_or_ask(struct text *batch, struct share *share, struct changed_file *file,
                         size_t number)
{
    CLEANUP(side_release) struct side old = read_old(share, file->change->path);
    CLEANUP(side_release) struct side new = read_new(file->change);

    make_readable(&old, &new);
    file->binary = old.binary || new.binary;
    if (file->binary)
        return;
    if (old.len && new.len) {
        text_printf(batch, "=%zu\n%c%s%c%s%c", number, 0, old.text, 0, new.text, 0);
    } else {
        file->added = lines_in(&new);
        file->removed = lines_in(&old);
    }
}

static int count_batch(struct text *batch, struct share *share, struct changed_file *files,
                       size_t count)
{
    AUTO_TEXT struct text hunks = {0};
    int error = add_hunks(share, batch, &hunks);
    struct changed_file *file = files;

    for (char *rest = hunks.data, *line; (line = strsep(&rest, "\n"));) {
        if (*line == '=')
            file = &files[strtoul(line + 1, NULL, 10) % count];
        file->added += *line == '+';
        file->removed += *line == '-';
    }
    return error;
}

int patch_count(struct share *share, struct change_set *set, struct changed_file *files,
                size_t count)
{
    AUTO_TEXT struct text batch = {0};
    int error = fetch_kept_data(share, set, TEXT_MAX);

    for (size_t i = 0; !error && i < count; i++) {
        if (!(FATES_FINAL & 1U << files[i].change->fate))
            count_or_ask(&batch, share, &files[i], i);
        if (batch.len >= BATCH_BYTES || i + 1 == count)
            error = count_batch(&batch, share, files, count);
    }
    return error;
}
