/*
 * A worktree's index and files were made for one commit. Refs that merge well, each on its own, can
 * still leave HEAD at another, and `git status` would then show changes that nobody made.
 */
#include "helpers/git/repository/refs.h"

#define SYMBOLIC_DEPTH_MAX 5

const char *ref_resolve(const struct ref *ref, bool merged)
{
    for (int depth = 0; ref && depth <= SYMBOLIC_DEPTH_MAX; depth++) {
        const char *value = merged ? ref->merged : ref->host;

        if (!after(value, SYMBOLIC))
            return value;
        ref = table_find(&refs, after(value, SYMBOLIC));
    }
    return NULL;
}

static const struct ref *a_moved_branch(void)
{
    table_for_each(struct ref, ref, &refs)
        if (after(ref->name, "refs/heads/") && ref->host && !same(ref->merged, ref->host))
            return ref;
    return NULL;
}

/* The change to blame for what happens to a HEAD. */
static const char *culprit(const struct worktree *tree, const struct ref *head)
{
    const struct ref *branch = table_find(&refs, after(head->merged, SYMBOLIC) ?: "");

    if (!same(head->merged, head->host))
        return head->name;
    if (!branch || same(branch->merged, branch->host))
        branch = a_moved_branch();
    return branch ? ref_owner(branch) : word_printf("%slogs/HEAD", tree->prefix);
}

static bool host_is_merging(const struct worktree *tree)
{
    static const char *const marks[] = {"MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD"};

    for (size_t i = 0; i < ARRAY_SIZE(marks); i++)
        if (host_has(word_printf("%s%s", tree->prefix, marks[i])) &&
            !changed(tree->prefix, marks[i]))
            return true;
    return false;
}

static bool guest_worked_in(const struct worktree *tree)
{
    return changed(tree->prefix, "index") || changed(tree->prefix, "ORIG_HEAD") ||
           changed(tree->prefix, "COMMIT_EDITMSG");
}

/* For when no reflog tells. To commit, git writes the index and the branch. */
static bool host_may_have_committed(const struct worktree *tree, const struct ref *head)
{
    const struct file *index = changed(tree->prefix, "index");
    const char *branch = after(head->host, SYMBOLIC) ?: head->name;

    return !(index && index->base == BASE_HOST) &&
           host_changed_lately(host_has(branch) ? branch : PACKED_REFS);
}

static const char *objection(struct worktree *tree, const struct ref *head)
{
    static const char moved[] = "the host has committed, or switched branch, meanwhile";
    const char *end = ref_resolve(head, true);
    struct moves moves = log_moves(head->name, tree->head);
    bool switches = !same(head->merged, head->host), arrives = !same(end, tree->head);

    tree->started = moves.from;
    tree->ended = moves.to;
    tree->moves = switches || arrives || !same(moves.from, moves.to);
    if (arrives && host_is_merging(tree))
        return "the host has begun a merge";
    if (moves.logged && (switches || !same(moves.from, moves.to)))
        return (end && !same(end, moves.to)) || (arrives && !same(tree->head, moves.from)) ? moved
                                                                                           : NULL;
    /* On a share that is written through, a reflog can come a batch ahead of its ref. */
    if (!tree->head || (arrives && same(log_last_on_host(head->name), end)))
        return NULL;
    if (arrives && switches && host_may_have_committed(tree, head))
        return moved;
    if (arrives && !switches && !guest_worked_in(tree))
        return word_printf("the host has that branch checked out in %s", tree->top);
    if (!moves.logged && !tree->moves && changed(tree->prefix, "COMMIT_EDITMSG") &&
        a_moved_branch() && host_changed_lately(head->name))
        return moved;
    return NULL;
}

void head_check(struct worktree *tree)
{
    const struct ref *head = ref_named(word_printf("%sHEAD", tree->prefix));
    const struct ref *stash = ref_named("refs/stash");

    if (!tree->top)
        return;
    tree->head = ref_resolve(head, false);

    const char *why = objection(tree, head);

    if (why)
        conflict(culprit(tree, head), why);
    tree->moves =
        tree->moves || why || (!same(stash->merged, stash->host) && guest_worked_in(tree));
}
