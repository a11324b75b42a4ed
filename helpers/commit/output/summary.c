#include "helpers/commit/output/summary.h"

#include "abi/helpers/repository.h"

#define ROWS_MAX       12
#define NAMED_MAX      4   /* under each heading */
#define BULK_FILES     200 /* a directory with more is likely to be a build's */
#define PATH_COLUMNS   44
#define COMMIT_COLUMNS 72

/* A file, or a directory that stands for `count` of them. */
struct row {
    const struct changed_file *first;
    size_t count;
    size_t len; /* of the directory's path, with its slash */
    bool stays_shut;
};

struct rows {
    struct row items[ROWS_MAX + 1]; /* the last is for all that do not fit */
    size_t count;
};

static const char *plural(size_t count)
{
    return count == 1 ? "" : "s";
}

static bool is_directory(const struct change *change)
{
    return S_ISDIR(change->file ? change_new_type(change) : change_old_type(change));
}

/* A guest can make any directory look like a bare repository, so those are shown like the rest. */
static bool is_gits_own(const struct summary *summary, const struct change *change)
{
    enum git_file kind = change->git_kind;

    /* Hooks and settings that were released, or are harmless, are still the user's to read. */
    if (!change->repository || kind == GIT_FILE_OBEYED || kind == GIT_FILE_CONFIG ||
        kind == GIT_FILE_EXCLUDE)
        return false;
    return summary->is_repository || change_is_in_dot_git(change);
}

/* A directory that comes or goes with its files goes without saying. */
static bool is_worth_a_line(const struct summary *summary, const struct change *change)
{
    if (is_gits_own(summary, change) && change->fate != FATE_HELD)
        return false;
    if (is_directory(change) && !(change->gone && change->file) &&
        change_set_end_of(summary->set, change) > change + 1)
        return false;
    return change_is_news(summary->share, change);
}

/* ---- Rows. ---- */

/* The first row of those that `parent` opens into, from its file number `at` on. */
static struct row child_of(const struct row *parent, size_t at)
{
    const char *path = parent->first[at].change->path;
    struct row child = {parent->first + at, 1,
                        .len = strchrnul(path + parent->len, '/') + 1 - path};

    while (path[child.len - 1] && at + child.count < parent->count &&
           strncmp(child.first[child.count].change->path, path, child.len) == 0)
        child.count++;
    return child;
}

static struct rows children_of(const struct row *parent)
{
    struct rows rows = {0};

    for (size_t at = 0; at < parent->count; at += rows.items[rows.count++].count)
        rows.items[rows.count] =
            rows.count < ROWS_MAX ? child_of(parent, at)
                                  : (struct row){parent->first + at, parent->count - at, 0, true};
    return rows;
}

static struct row *smallest_directory(struct rows *rows)
{
    struct row *best = NULL;

    for (struct row *row = rows->items; row < rows->items + rows->count; row++)
        if (row->count > 1 && !row->stays_shut && (!best || row->count < best->count))
            best = row;
    return best;
}

/* Opens directories while there is room, so that no flood of files can crowd out the few. */
static struct rows arrange(const struct summary *summary)
{
    struct rows rows = children_of(&(struct row){summary->files, .count = summary->count});

    for (struct row *row; (row = smallest_directory(&rows));) {
        struct rows children = children_of(row);

        row->stays_shut = rows.count + children.count - 1 > ROWS_MAX;
        if (row->stays_shut)
            continue;
        memmove(row + children.count, row + 1, (rows.items + rows.count - row - 1) * sizeof *row);
        memcpy(row, children.items, children.count * sizeof *row);
        rows.count += children.count - 1;
    }
    return rows;
}

/* Copies the row's files that are in a large tree, or else the others. Returns their end. */
static struct changed_file *copy_files(struct changed_file *to, const struct row *row, bool bulk)
{
    struct row tree;

    for (size_t at = 0; at < row->count; at += tree.count) {
        tree = row->len ? *row : child_of(row, at);
        if ((tree.count > BULK_FILES) == bulk)
            to = mempcpy(to, tree.first, tree.count * sizeof *to);
    }
    return to;
}

static void put_bulk_last(struct summary *summary, const struct rows *rows)
{
    struct changed_file *files = word_alloc_zeroed((summary->count + 1) * sizeof *files),
                        *at = files;

    for (int bulk = 0; bulk <= 1; bulk++)
        for (const struct row *row = rows->items; row < rows->items + rows->count; row++)
            at = copy_files(at, row, bulk);
    free(summary->files);
    summary->files = files;
}

/* ---- Lines. ---- */

static struct changed_file sum_of(const struct changed_file *files, size_t count)
{
    struct changed_file sum = {0};

    for (size_t i = 0; i < count; i++) {
        sum.added += files[i].added;
        sum.removed += files[i].removed;
    }
    return sum;
}

static void print_line(struct text *out, const char *letter, const char *name,
                       struct changed_file counts)
{
    bool more = counts.added || counts.removed || counts.binary;

    text_printf(out, "  %s %-*s", letter, more ? PATH_COLUMNS : 0, name);
    if (counts.added)
        text_printf(out, " +%zu", counts.added);
    if (counts.removed)
        text_printf(out, " -%zu", counts.removed);
    text_printf(out, "%s\n", counts.binary ? " binary" : "");
}

static void print_row(struct text *out, const struct summary *summary, const struct row *row)
{
    const struct change *change = row->first->change;
    struct path_text path = row->count > 1 ? path_printf("%.*s", (int)row->len, change->path)
                                           : path_printf("%s%s", *change->path ? change->path : ".",
                                                         is_directory(change) ? "/" : "");
    AUTO_BYTES char *name = path_quoted(summary->prefix, path.text);

    if (row->count == 1)
        return print_line(out, change_letter(change), name, *row->first);
    path = row->len ? path_printf("%s (%zu files)", name, row->count)
                    : path_printf("and %zu more files", row->count);
    print_line(out, " ", path.text, sum_of(row->first, row->count));
}

static void print_rest(struct text *out, size_t count, size_t most)
{
    if (count > most)
        text_printf(out, "    and %zu more\n", count - most);
}

static void print_commits(struct text *out, struct fields commits, size_t most)
{
    size_t count = 0;

    fields_for_each(commit, commits, "commit")
        count++;
    if (count)
        text_printf(out, "  %zu new commit%s:\n", count, plural(count));
    count = 0;
    fields_for_each(commit, commits, "commit")
        if (++count <= most)
            text_printf(out, "    %.*s\n", (int)MIN(strcspn(commit, "\n"), COMMIT_COLUMNS), commit);
    print_rest(out, count, most);
}

enum heading {
    HEADING_GIT,
    HEADING_MERGED,
    HEADING_HELD,
    HEADING_HIDDEN,
    HEADING_CONFLICT,
    HEADING_FAILED,
    HEADING_NONE,
};

static const char *const headings[] = {
    [HEADING_GIT] = "changed in the repository",
    [HEADING_MERGED] = "would be merged with your edits",
    [HEADING_HELD] = "would be held back, since the host could run or follow it",
    [HEADING_HIDDEN] = "would not be written, since it is hidden",
    [HEADING_CONFLICT] = "would be kept and not written, since you have changed it too",
    [HEADING_FAILED] = "cannot be written",
};

/* Objects, logs and notes follow from the commits. */
static bool is_worth_naming(const struct change *change)
{
    enum git_file kind = change->git_kind;

    return !is_directory(change) && kind != GIT_FILE_PLAIN && kind != GIT_FILE_LITTER &&
           kind != GIT_FILE_NOTE && kind != GIT_FILE_OBJECT && kind != GIT_FILE_LOG;
}

static enum heading heading_of(const struct summary *summary, const struct change *change)
{
    switch (change->fate) {
    case FATE_OPEN:
        if (is_gits_own(summary, change))
            return is_worth_naming(change) ? HEADING_GIT : HEADING_NONE;
        return change->merged ? HEADING_MERGED : HEADING_NONE;
    case FATE_HELD:
        return is_worth_a_line(summary, change) ? HEADING_HELD : HEADING_NONE;
    case FATE_HIDDEN:
        return HEADING_HIDDEN;
    case FATE_CONFLICT:
        return HEADING_CONFLICT;
    default:
        return fates[change->fate].fails ? HEADING_FAILED : HEADING_NONE;
    }
}

static void print_heading(struct text *out, const struct summary *summary, enum heading heading,
                          size_t most)
{
    size_t count = 0;

    changes_for_each(change, summary->set) {
        if (heading_of(summary, change) != heading || ++count > most)
            continue;

        AUTO_BYTES char *name = path_quoted(summary->prefix, change->path);
        const char *why = change->why ?: "";

        if (count == 1)
            text_printf(out, "  %s:\n", headings[heading]);
        text_printf(out, "    %s%s%.*s\n", name, *why ? ": " : "", (int)strcspn(why, "\n"), why);
    }
    print_rest(out, count, most);
}

static void print_files(struct text *out, const struct summary *summary, const struct rows *rows)
{
    struct changed_file sum = sum_of(summary->files, summary->count);

    for (size_t i = 0; i < rows->count; i++)
        print_row(out, summary, &rows->items[i]);
    if (summary->count)
        text_printf(out, "  %zu file%s, %zu line%s added, %zu removed\n", summary->count,
                    plural(summary->count), sum.added, plural(sum.added), sum.removed);
}

static void print_outcome(struct text *out, const struct summary *summary, size_t most)
{
    print_commits(out, fields_of(&summary->commits), most);
    for (enum heading heading = 0; heading < HEADING_NONE; heading++)
        print_heading(out, summary, heading, most);
}

int summary_make(struct summary *summary)
{
    struct text *out = &summary->overview;
    bool any = false;

    changes_for_each(change, summary->set) {
        any = any || change_is_news(summary->share, change);
        if (!is_worth_a_line(summary, change))
            continue;
        summary->files = array_grow(summary->files, summary->count, sizeof *summary->files);
        summary->files[summary->count++] = (struct changed_file){.change = change};
    }
    if (!any)
        return 0;

    int error = patch_count(summary->share, summary->set, summary->files, summary->count);
    struct rows rows = arrange(summary);

    print_files(out, summary, &rows);
    put_bulk_last(summary, &rows);
    print_outcome(out, summary, NAMED_MAX);
    if (!out->len)
        text_printf(out, "  only git's own files\n");
    share_leave(summary->share);
    return error ?: out->failed ? -ENOMEM : 0;
}

void summary_list(const struct summary *summary, struct text *out)
{
    for (size_t i = 0; i < summary->count; i++)
        print_row(out, summary, &(struct row){&summary->files[i], .count = 1});
    if (summary->overview.len)
        print_outcome(out, summary, SIZE_MAX);
}

void summary_release(struct summary *summary)
{
    free(summary->files);
    text_release(&summary->commits);
    text_release(&summary->overview);
    *summary = (struct summary){0};
}
