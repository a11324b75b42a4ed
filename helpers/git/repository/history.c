/*
 * Tells the warden each path that the guest's commits would change in a worktree, were they checked
 * out. A commit is the guest's if no ref of the host's leads to it: to have the object is not
 * enough, since a commit that was held back leaves its objects behind.
 */
#include <limits.h>

#include "helpers/git/repository/repository.h"

#define PARENTS_MAX 64
#define ENTRIES_MAX 50000000 /* a few trees that name each other can spell any number of paths */
#define RESCUE_HEX  12

static struct table known, wanted; /* values; and for the latter, the file that has each */

static struct table rescues; /* values, by the paths of their refs */
static size_t lacks;         /* how often an object has been missed */

/* One commit's tree, against those of its parents. */
struct comparison {
    const char *owner;
    size_t parents;
    char path[PATH_MAX];
};

void history_note_known(const char *value)
{
    if (value)
        table_add(&known, value, value);
}

void history_note_new(const char *owner, const char *value)
{
    const struct file *file = changed("", owner);

    if (value && !(file && file->released && repo.is_opaque))
        table_add(&wanted, value, owner);
}

void history_keep(enum advice advice, const char *name, const char *value)
{
    if (!value || strspn(value, "0123456789abcdef") < RESCUE_HEX ||
        (advice == ADVICE_RESCUE && table_find(&known, value)))
        return;

    const char *path = word_printf(RESCUE_REFS "%.*s/%s", RESCUE_HEX, value,
                              after(name, "refs/heads/") ?: after(name, "refs/") ?: name);

    if (advice == ADVICE_RESCUE && (repo.is_opaque || commit_at(value)))
        table_add(&rescues, path, value);
    else if (advice == ADVICE_WRITE || (advice == ADVICE_REMOVE && host_has(path)))
        advise_text(advice, path, word_printf("%s\n", value));
}

static bool is_entry(const git_tree_entry *entry, const git_oid *id, uint32_t mode)
{
    return entry ? git_tree_entry_filemode(entry) == mode &&
                       git_oid_equal(git_tree_entry_id(entry), id)
                 : !mode;
}

bool commit_has(const char *value, const char *path, const git_oid *id, uint32_t mode)
{
    git_tree *root = tree_at(value);
    git_tree_entry *entry = NULL;

    if (root && git_tree_entry_bypath(&entry, root, path))
        entry = NULL;

    bool found = is_entry(entry, id, mode);

    git_tree_entry_free(entry);
    return found;
}

static bool is_on_disk(const char *path, const git_oid *id, uint32_t mode)
{
    git_object_t type;
    git_oid hashed;
    struct stat st;
    size_t size;

    if (lstat(path, &st))
        return !mode;
    return S_ISREG(mode) && S_ISREG(st.st_mode) && !((mode ^ st.st_mode) & S_IXUSR) &&
           git_odb_read_header(&size, &type, repo.odb, id) == 0 && size == (size_t)st.st_size &&
           git_odb_hashfile(&hashed, path, GIT_OBJECT_BLOB) == 0 && git_oid_equal(&hashed, id);
}

bool commit_has_hosts(const char *value, const struct worktree *tree, const char *path)
{
    git_tree *root = tree_at(value);
    git_tree_entry *entry;

    return root && git_tree_entry_bypath(&entry, root, path) == 0 &&
           is_on_disk(word_printf("%s/%s", tree->top, path), git_tree_entry_id(entry),
                      git_tree_entry_filemode(entry));
}

static const char *link_target(const git_oid *id)
{
    git_blob *blob;

    if (git_blob_lookup(&blob, repo.objects, id) || git_blob_rawsize(blob) >= PATH_MAX)
        return "/";
    return word_printf("%.*s", (int)git_blob_rawsize(blob),
                       (const char *)git_blob_rawcontent(blob));
}

void history_brings(const struct worktree *tree, const char *owner, const char *path,
                    const git_oid *id, uint32_t mode)
{
    static struct table told;
    const char *whole = word_printf("%s/%s", tree->top, path);
    const char *target = S_ISLNK(mode) ? link_target(id) : "";
    uint32_t type = mode == GIT_FILEMODE_COMMIT ? S_IFDIR : mode;

    if (commit_has(tree->head, path, id, mode) || is_on_disk(whole, id, mode) ||
        !table_add(&told, word_printf("%s %o %zu %s%s", owner, type, strlen(whole), whole, target),
                   whole))
        return;
    advise_bytes(ADVICE_BRINGS, owner, type,
                 word_printf("%s%c%s%c%s", tree->top, 0, path, 0, target),
                 strlen(whole) + 1 + strlen(target));
}

static void bring_everywhere(const struct comparison *job, const git_oid *id, uint32_t mode)
{
    bool any_shared = false;

    table_for_each(struct worktree, tree, &repo.worktrees)
        any_shared = any_shared || tree->is_shared;
    table_for_each(struct worktree, tree, &repo.worktrees)
        if (tree->top && (tree->is_shared || !any_shared))
            history_brings(tree, job->owner, job->path, id, mode);
}

void history_lacks(const char *owner)
{
    static struct table told;

    lacks++;
    if (table_add(&told, owner, owner))
        advise_text(ADVICE_CONFLICT, owner, "it needs objects that the host does not have");
}

static const git_tree_entry *entry_in(const git_tree *tree, const char *name)
{
    return tree ? git_tree_entry_byname(tree, name) : NULL;
}

static git_tree *subtree(const struct comparison *job, const git_tree_entry *entry)
{
    git_tree *tree = NULL;

    if (entry && git_tree_entry_type(entry) == GIT_OBJECT_TREE &&
        git_tree_lookup(&tree, repo.objects, git_tree_entry_id(entry)))
        history_lacks(job->owner);
    return tree;
}

static void compare_trees(struct comparison *job, const git_tree *tree, git_tree **parents);

/* `entry` is NULL where the commit has nothing of that name. */
static void compare_entries(struct comparison *job,
                            const char *name, /* NOLINT(misc-no-recursion) */
                            const git_tree_entry *entry, git_tree **parents)
{
    static size_t visited;
    const git_oid *id = entry ? git_tree_entry_id(entry) : &(git_oid){0};
    uint32_t mode = entry ? git_tree_entry_filemode(entry) : 0;
    git_tree *below[PARENTS_MAX + 1] = {0};
    size_t len = strlen(job->path);

    for (size_t i = 0; i < job->parents; i++)
        if (is_entry(entry_in(parents[i], name), id, mode))
            return;
    if (++visited > ENTRIES_MAX || len + strlen(name) + 2 > sizeof job->path)
        refuse("a commit has too many paths, or one that is too long");
    stpcpy(stpcpy(job->path + len, len ? "/" : ""), name);
    for (size_t i = 0; i < job->parents; i++)
        below[i] = subtree(job, entry_in(parents[i], name));

    git_tree *tree = subtree(job, entry);

    if (tree || below[0])
        compare_trees(job, tree, below);
    if (mode && mode != GIT_FILEMODE_COMMIT && !object_exists(id))
        history_lacks(job->owner);
    if (!S_ISDIR(mode) && (mode || !below[0]))
        bring_everywhere(job, id, mode);
    git_tree_free(tree);
    for (size_t i = 0; i < job->parents; i++)
        git_tree_free(below[i]);
    job->path[len] = '\0';
}

static void compare_trees(struct comparison *job, /* NOLINT(misc-no-recursion) */
                          const git_tree *tree, git_tree **parents)
{
    for (size_t i = 0; tree && i < git_tree_entrycount(tree); i++) {
        const git_tree_entry *entry = git_tree_entry_byindex(tree, i);

        compare_entries(job, git_tree_entry_name(entry), entry, parents);
    }
    for (size_t i = 0; parents[0] && i < git_tree_entrycount(parents[0]); i++) {
        const char *name = git_tree_entry_name(git_tree_entry_byindex(parents[0], i));

        if (!entry_in(tree, name))
            compare_entries(job, name, NULL, parents);
    }
}

static const char *hex_of(const git_oid *id)
{
    return git_oid_tostr(allocated(malloc(GIT_OID_HEXSZ + 1)), GIT_OID_HEXSZ + 1, id);
}

/* A commit's parents are blamed on the file that it is. */
static void check_commit(const git_commit *commit, struct table *owners)
{
    struct comparison job = {table_find(owners, hex_of(git_commit_id(commit))), 0, ""};
    git_tree *tree, *parents[PARENTS_MAX + 1] = {0};

    for (unsigned i = 0; !repo.is_fresh && i < git_commit_parentcount(commit); i++) {
        const char *parent = hex_of(git_commit_parent_id(commit, i));

        table_add(owners, parent, job.owner);
        if (i < PARENTS_MAX)
            parents[job.parents++] = tree_at(parent);
    }
    if (git_commit_tree(&tree, commit))
        history_lacks(job.owner);
    else
        compare_trees(&job, tree, parents);
}

/* Finds the commits that the wanted values name, and returns false if there are none. */
static bool find_tips(struct table *owners)
{
    for (size_t i = 0; i < wanted.count; i++) {
        const char *value = wanted.rows[i].key, *owner = wanted.rows[i].value;
        git_commit *commit = commit_at(value);
        git_oid id;

        if (table_find(&known, value))
            continue;
        if (repo.is_opaque)
            hold(owner, "cordon cannot read this kind of repository, to see what it brings in");
        else if (commit)
            table_add(owners, hex_of(git_commit_id(commit)), owner);
        else if (git_oid_fromstr(&id, value) || !object_exists(&id))
            history_lacks(owner);
    }
    return owners->count;
}

static void name_commit(git_commit *commit)
{
    advise_text(ADVICE_COMMIT, "",
                word_printf("%.7s %.200s", hex_of(git_commit_id(commit)),
                            git_commit_summary(commit) ?: ""));
}

/* Of a repository that the guest has made or cloned, only their dates tell which are its own. */
static void name_recent(git_commit *commit)
{
    static struct table named;

    while (commit && git_commit_time(commit) >= repo.since &&
           table_add(&named, hex_of(git_commit_id(commit)), commit)) {
        name_commit(commit);
        commit = git_commit_parentcount(commit) ? commit_at(hex_of(git_commit_parent_id(commit, 0)))
                                                : NULL;
    }
}

static void check_commits(void)
{
    struct table owners = {0};
    git_revwalk *walk;
    git_oid id;

    if (!find_tips(&owners))
        return;
    if (repo.is_fresh) {
        for (size_t i = 0; i < owners.count; i++) {
            check_commit(commit_at(owners.rows[i].key), &owners);
            name_recent(commit_at(owners.rows[i].key));
        }
        return;
    }
    checked(git_revwalk_new(&walk, repo.objects));
    checked(git_revwalk_sorting(walk, GIT_SORT_TOPOLOGICAL));
    for (size_t i = 0; i < owners.count; i++)
        checked(git_revwalk_push(walk, git_commit_id(commit_at(owners.rows[i].key))));
    table_for_each(const char, value, &known) {
        git_commit *commit = commit_at(value);

        if (commit)
            checked(git_revwalk_hide(walk, git_commit_id(commit)));
    }

    int status;

    while ((status = git_revwalk_next(&id, walk)) == 0) {
        git_commit *commit = commit_at(hex_of(&id));

        check_commit(commit, &owners);
        name_commit(commit);
    }
    if (status != GIT_ITEROVER)
        history_lacks(owners.rows[0].value);
}

/* A ref to a history with a hole in it would stop the host's `git gc` and `git log --all`. */
void history_check(void)
{
    lacks = 0;
    check_commits();
    for (size_t i = 0; !lacks && i < rescues.count; i++)
        advise_text(ADVICE_RESCUE, rescues.rows[i].key,
                    word_printf("%s\n", (const char *)rescues.rows[i].value));
}
