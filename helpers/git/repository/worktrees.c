/*
 * Finds the repository's worktrees. To the guest, one that is not shared looks as if it had been
 * deleted, so its git prunes the record; that must not reach the host.
 */
#include "helpers/git/repository/repository.h"

static void add_worktree(const char *prefix, const char *top)
{
    struct worktree *tree = allocated(malloc(sizeof *tree));

    *tree = (struct worktree){.prefix = prefix, .top = top, .is_shared = top && is_shared(top)};
    table_add(&repo.worktrees, prefix, tree);
}

static const char *main_top(void)
{
    if (setting("core.worktree"))
        return path_from(repo.directory, setting("core.worktree"));
    if (same(setting("core.bare"), "true") && !ends_with(repo.directory, "/.git") &&
        !changed("", "index"))
        return NULL;
    return path_from(repo.directory, "..");
}

/* Where the record says that its worktree is, or NULL. */
static const char *linked_top(enum side side, const char *prefix)
{
    const char *line = read_line(side, word_printf("%sgitdir", prefix));

    return line ? path_from(path_from(path_on(HOST, prefix), line), "..") : NULL;
}

/* Could the guest see that the worktree is gone, or has it removed it? */
static bool is_gone(const char *top)
{
    const char *link = word_printf("%s/.git", top);
    const struct file *file = table_find(&repo.working, link);
    struct stat st;

    return is_shared(top) && (file ? !file->present : lstat(link, &st) != 0);
}

static void forget(const char *prefix, enum advice advice)
{
    table_for_each(struct file, file, &repo.files)
        if (after(file->path, prefix) && (advice == ADVICE_PASS || !file->present))
            advise(advice, file->path);
}

static bool is_removed(const char *prefix)
{
    table_for_each(struct file, file, &repo.files)
        if (after(file->path, prefix) && file->present)
            return false;
    return changed(prefix, "HEAD");
}

/* Has the host used the worktree since the guest saw it? */
static bool is_in_use(const char *prefix)
{
    const struct file *head = changed(prefix, "HEAD");

    return head->base != BASE_HOST && host_has(head->path) &&
           !same(read_side(BASE, head->path).data, read_side(HOST, head->path).data);
}

static void add_linked(const char *prefix)
{
    const char *top = linked_top(HOST, prefix), *wanted = linked_top(GUEST, prefix);
    const struct file *head = changed(prefix, "HEAD");
    bool stays = top && !is_gone(top);

    if (is_removed(prefix) && !stays) {
        if (is_in_use(prefix))
            conflict(head->path, "it has changed on the host too");
        forget(prefix, ADVICE_PASS);
        return;
    }
    if (stays && (!wanted || (head && !head->present)))
        forget(prefix, ADVICE_DROP);
    else if (stays && !same(top, wanted))
        hold(word_printf("%sgitdir", prefix), "it would take the place of another worktree");
    add_worktree(prefix, (stays ? top : wanted) ?: path_from(repo.directory, ".."));
}

void worktrees_find(void)
{
    struct table names = {0};

    add_worktree("", main_top());
    list_directory(&names, path_on(HOST, "worktrees"));
    list_directory(&names, word_printf("%s/new/worktrees", repo.scratch));
    table_for_each(const char, name, &names)
        add_linked(word_printf("worktrees/%s/", name));
}
