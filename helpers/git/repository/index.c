/*
 * Merges a worktree's index, a path at a time. Of the guest's, only what is staged is taken: git
 * trusts an index's stat data and extensions to say which files are unchanged, so the first are the
 * host's own or blank, and the second are left out.
 *
 * A running git does not expect its stat data to vanish. So a share that is written through gets
 * the guest's, in an index that is dated no later than those files: git then compares their
 * contents.
 */
#include <time.h>

#include "helpers/git/repository/repository.h"

#define STAGES 4

struct merge {
    const struct worktree *tree;
    const struct file *file;
    git_index *sides[BASE + 1];
    bool base_is_doubtful, host_is_sparse, differs;
    int64_t written; /* when the host's was */
    uint32_t date;   /* for the merged one, if it has stat data of the guest's */
    git_index_entry *entries;
    size_t count;
};

static uint32_t blinkers(const git_index_entry *entry)
{
    return entry ? (entry->flags & GIT_INDEX_ENTRY_VALID) |
                       (entry->flags_extended & GIT_INDEX_ENTRY_SKIP_WORKTREE)
                 : 0;
}

static bool is_intent(const git_index_entry *entry)
{
    return entry->flags_extended & GIT_INDEX_ENTRY_INTENT_TO_ADD;
}

static const git_index_entry *entry_of(const struct merge *merge, enum side side, const char *path,
                                       int stage)
{
    return git_index_get_bypath(merge->sides[side], path, stage);
}

bool agree(git_index *const sides[], enum side one, enum side other, const char *path)
{
    for (int stage = 0; stage < STAGES; stage++) {
        const git_index_entry *a = git_index_get_bypath(sides[one], path, stage),
                              *b = git_index_get_bypath(sides[other], path, stage);

        if (a && b ? a->mode != b->mode || !git_oid_equal(&a->id, &b->id) ||
                         blinkers(a) != blinkers(b) || is_intent(a) != is_intent(b)
                   : a != b)
            return false;
    }
    return true;
}

static const struct file *working_change(const struct merge *merge, const char *path)
{
    char *whole = word_printf("%s/%s", merge->tree->top, path);
    const struct file *file = table_find(&repo.working, whole);

    free(whole);
    return file;
}

/* In a sparse checkout, git marks the files that it leaves out. */
static bool blinds(const struct merge *merge, const git_index_entry *entry)
{
    const git_index_entry *old = entry_of(merge, HOST, entry->path, 0);
    struct stat st;

    if (!blinkers(entry))
        return false;
    if (blinkers(entry) != GIT_INDEX_ENTRY_SKIP_WORKTREE || !merge->host_is_sparse)
        return true;
    return (old && !blinkers(old)) || working_change(merge, entry->path) ||
           lstat(word_printf("%s/%s", merge->tree->top, entry->path), &st) == 0;
}

static void check_entry(const struct merge *merge, const git_index_entry *entry)
{
    const char *owner = merge->file->path;
    bool is_blob = entry->mode == GIT_FILEMODE_BLOB || entry->mode == GIT_FILEMODE_LINK ||
                   entry->mode == GIT_FILEMODE_BLOB_EXECUTABLE;

    if (!is_blob && entry->mode != GIT_FILEMODE_COMMIT)
        hold(owner, word_printf("it gives %s a mode that git does not", entry->path));
    if (blinds(merge, entry))
        hold(owner, word_printf("it would hide changes to %s from git status", entry->path));
    if (is_blob && !is_intent(entry) && !object_exists(&entry->id))
        history_lacks(owner);
    history_brings(merge->tree, owner, entry->path, &entry->id, entry->mode);
}

static bool same_stat(const git_index_entry *a, const git_index_entry *b)
{
    return a->mtime.seconds == b->mtime.seconds && a->ctime.seconds == b->ctime.seconds &&
           a->ino == b->ino && a->file_size == b->file_size;
}

static git_index_entry with_safe_stat(struct merge *merge, enum side side,
                                      const git_index_entry *entry)
{
    const git_index_entry *guests = entry_of(merge, GUEST, entry->path, 0);
    bool is_in_use = repo.in_step && guests && guests->mtime.seconds > 0 &&
                     (side == GUEST || agree(merge->sides, GUEST, HOST, entry->path)) &&
                     !git_index_entry_stage(entry);

    /* A file as new as the index may have changed unseen; a later index would vouch for it. */
    if (side == HOST && entry->mtime.seconds < merge->written &&
        !working_change(merge, entry->path) && (!is_in_use || same_stat(entry, guests)))
        return *entry;
    if (is_in_use) {
        merge->date = MIN(merge->date ?: UINT32_MAX, (uint32_t)guests->mtime.seconds);
        return *guests;
    }
    return (git_index_entry){.mode = entry->mode,
                             .id = entry->id,
                             .flags = entry->flags,
                             .flags_extended = entry->flags_extended,
                             .path = entry->path};
}

static void take(struct merge *merge, enum side side, const char *path)
{
    for (int stage = 0; stage < STAGES; stage++) {
        const git_index_entry *entry = entry_of(merge, side, path, stage);

        if (entry && side == GUEST)
            check_entry(merge, entry);
        if (entry)
            merge->entries[merge->count++] = with_safe_stat(merge, side, entry);
    }
}

/* Is there a sign, other than the index, that the guest has changed this path? */
static bool is_guests_doing(const struct merge *merge, const char *path)
{
    const git_index_entry *entry = entry_of(merge, GUEST, path, 0);

    return working_change(merge, path) || (entry && !git_odb_exists(repo.host_odb, &entry->id));
}

/* The host may have pruned what only a kept index names. The file is then merely not staged. */
static bool is_given_up(const struct merge *merge, const char *path)
{
    const git_index_entry *entry = entry_of(merge, GUEST, path, 0);

    return repo.force && entry && entry->mode != GIT_FILEMODE_COMMIT && !is_intent(entry) &&
           !object_exists(&entry->id);
}

/* Has the guest gone on from a commit of the host's, with an index or a file from before it? */
static bool undoes_hosts_commit(const struct merge *merge, const char *path)
{
    const struct worktree *tree = merge->tree;

    if (!tree->moves || !tree->started)
        return false;

    const struct file *file = working_change(merge, path);

    if (file && file->base == BASE_UNKNOWN && commit_has_hosts(tree->started, tree, path) &&
        !commit_has_hosts(tree->ended, tree, path))
        return true;
    if (!agree(merge->sides, GUEST, BASE, path) || agree(merge->sides, HOST, BASE, path))
        return false;

    const git_index_entry *hosts = entry_of(merge, HOST, path, 0) ?: &(git_index_entry){0};

    return commit_has(tree->started, path, &hosts->id, hosts->mode) &&
           !commit_has(tree->ended, path, &hosts->id, hosts->mode);
}

static void merge_path(struct merge *merge, const char *path)
{
    if (undoes_hosts_commit(merge, path))
        conflict(merge->file->path, word_printf("it would undo the host's commit to %s", path));
    if (agree(merge->sides, GUEST, HOST, path) || agree(merge->sides, GUEST, BASE, path) ||
        is_given_up(merge, path))
        return take(merge, HOST, path);
    if (!agree(merge->sides, HOST, BASE, path) ||
        (merge->base_is_doubtful && !is_guests_doing(merge, path)))
        conflict(merge->file->path, word_printf("the host has staged or committed %s too", path));
    merge->differs = true;
    take(merge, GUEST, path);
}

static void check_directories(const struct merge *merge)
{
    struct table taken = {0};

    for (const git_index_entry *at = merge->entries; at < merge->entries + merge->count; at++) {
        if (git_index_entry_stage(at))
            continue;

        char *path = word_printf("%s", at->path);

        table_add(&taken, at->path, at);
        for (char *slash; (slash = strrchr(path, '/'));) {
            *slash = '\0';
            if (table_find(&taken, path))
                advise_text(ADVICE_CONFLICT, merge->file->path,
                            word_printf("%s would be both a file and a directory", path));
        }
        free(path);
    }
}

/* Failing the index that the guest started from, the commit that it did will do. */
static git_index *read_base(struct merge *merge)
{
    const struct worktree *tree = merge->tree;
    git_index *index;

    if (merge->file->base == BASE_HOST)
        return merge->sides[HOST];
    if (merge->file->base != BASE_UNKNOWN && (index = index_read(BASE, merge->file->path)))
        return index;

    git_tree *root = tree_at(tree->started ?: tree->head);

    merge->base_is_doubtful = !tree->started;
    checked(git_index_new(&index));
    if (root)
        checked(git_index_read_tree(index, root));
    return index;
}

static void merge_entries(struct merge *merge)
{
    struct table paths = {0};
    struct stat st;
    size_t room = 1;

    merge->sides[BASE] = read_base(merge);
    merge->written = stat(path_on(HOST, merge->file->path), &st) ? 0 : st.st_mtim.tv_sec;
    for (enum side side = HOST; side <= GUEST; side++) {
        for (size_t i = 0; i < git_index_entrycount(merge->sides[side]); i++, room++) {
            const git_index_entry *entry = git_index_get_byindex(merge->sides[side], i);

            table_add(&paths, entry->path, entry->path);
            if (side == HOST && (blinkers(entry) & GIT_INDEX_ENTRY_SKIP_WORKTREE))
                merge->host_is_sparse = true;
        }
    }
    merge->entries = allocated(calloc(room, sizeof *merge->entries));
    table_sort(&paths);
    table_for_each(const char, path, &paths)
        merge_path(merge, path);
    if (!merge->differs && !merge->date)
        return advise(ADVICE_DROP, merge->file->path);
    check_directories(merge);

    git_index *model = merge->sides[merge->written ? HOST : GUEST];
    struct bytes file = index_format(merge->entries, merge->count, git_index_version(model));

    advise_bytes(ADVICE_WRITE, merge->file->path, MIN(merge->date, (uint32_t)time(NULL)), file.data,
                 file.len);
}

/* Without it, the working files are merely not staged. That is no good if HEAD moves. */
static void judge_unreadable(const struct merge *merge)
{
    static const char why[] = "cordon cannot read this kind of index, to see what it brings in";
    const struct file *file = merge->file;

    if (file->released)
        pass_if_alone(file, !host_has(file->path));
    else
        advise_text(merge->tree->moves ? ADVICE_HOLD : ADVICE_HOLD_ALONE, file->path, why);
}

static bool is_tracked(const struct merge *merge, const char *path)
{
    size_t at;

    for (enum side side = HOST; side <= GUEST; side++)
        if (!merge->sides[side] || git_index_find(&at, merge->sides[side], path) == 0)
            return true;
    return false;
}

void index_merge(const struct worktree *tree)
{
    const char *path = word_printf("%sindex", tree->prefix),
               *top = word_printf("%s/", tree->top ?: "");
    struct merge merge = {.tree = tree, .file = changed("", path)};

    if (merge.file && merge.file->advised)
        merge.file = NULL;
    if (!tree->top || (!merge.file && !tree->moves))
        return;
    merge.sides[HOST] = index_read(HOST, path);
    merge.sides[GUEST] = merge.file ? index_read(GUEST, path) : merge.sides[HOST];
    if (merge.file && merge.sides[HOST] && merge.sides[GUEST])
        merge_entries(&merge);
    else if (merge.file)
        judge_unreadable(&merge);
    if (merge.differs || tree->moves)
        table_for_each(struct file, file, &repo.working)
            if (after(file->path, top) && is_tracked(&merge, after(file->path, top)))
                advise_text(ADVICE_TRACKS, "", file->path);
}
