/* What an index or a commit would put in a worktree is judged as if the guest had put it there. */
#include "helpers/commit/guard/guard.h"
#include "helpers/commit/repository/parts.h"

/* The worktree that was last asked about. */
struct judge {
    char top[PATH_MAX];
    struct share *share; /* the repository's own stands in for one that does not exist */
    const struct change_set *set;
    struct guard *guard;
    struct share unshared;
    struct change_set nothing;
};

static void judge_close(struct judge *judge)
{
    if (judge->guard)
        guard_free(TAKE(judge->guard));
    if (TAKE(judge->share) == &judge->unshared)
        close(judge->unshared.root);
}

static void judge_open(struct judge *judge, struct repository *repo, const char *top)
{
    struct share *share = repo->share;

    judge_close(judge);
    (void)snprintf(judge->top, sizeof judge->top, "%s", top);
    judge->share = share;
    judge->set = repo->set;
    judge->unshared = (struct share){.path = judge->top,
                                     .guest_path = judge->top,
                                     .guarded = true,
                                     .secrets = share->secrets,
                                     .release = share->release};
    if (share->worktree && path_in_share(share->worktree, top)) {
        judge->share = share->worktree;
        judge->set = share->worktree_set;
    } else if (!path_in_share(share, top) && share_open(&judge->unshared) == 0) {
        judge->share = &judge->unshared;
        judge->set = &judge->nothing;
    }
    judge->guard = guard_new(judge->share, judge->set);
}

/* Is it in a git directory, or could it and a few more files make one? */
static bool is_gits(const struct judge *judge, const char *path)
{
    struct git_finder finder = {.share = judge->share, .set = judge->set};

    return strcmp(basename(path), "HEAD") == 0 ||
           git_file_of(&finder, &(struct change){.path = path}) != GIT_FILE_WORKING;
}

static enum fate fate_of(const struct judge *judge, const char *name, mode_t mode,
                         const char *target)
{
    const char *top = path_in_share(judge->share, judge->top) ?: "";
    char path[2 * PATH_MAX];

    if (snprintf(path, sizeof path, "%s%s%s", top, *top ? "/" : "", name) >= PATH_MAX)
        return FATE_HELD;

    const struct change *change = change_set_get(judge->set, path);
    enum fate fate = change && (change->fate == FATE_HELD || change->fate == FATE_HIDDEN)
                         ? change->fate
                         : guard_fate_of(judge->guard, path, mode, target);

    return fate == FATE_OPEN && mode && is_gits(judge, path) &&
                   !repository_is_released(judge->share, path)
               ? FATE_HELD
               : fate;
}

static void check(struct judge *judge, struct repository *repo, const struct advised *item)
{
    char top[3 * PATH_MAX + 3] = "";

    memcpy(top, item->bytes, MIN(item->head.size, sizeof top - 3));
    if (!judge->guard || strcmp(judge->top, top) != 0)
        judge_open(judge, repo, top);

    const char *name = strchr(top, '\0') + 1, *target = strchr(name, '\0') + 1;
    enum fate fate = fate_of(judge, name, item->head.mode, target);

    if (fate == FATE_HIDDEN ||
        (fate != FATE_OPEN && !repository_is_released(repo->share, item->path.text)))
        repository_leave(repo, item->change, FATE_HELD,
                         path_printf("it would %s %s, which is %s",
                                     item->head.mode ? "bring in" : "remove", name,
                                     fate == FATE_HIDDEN ? "hidden (--show)" : "held back")
                             .text);
}

void repository_check_brought(struct repository *repo)
{
    struct judge judge = {0};

    advice_for_each(item, repo)
        if (item.head.advice == ADVICE_BRINGS)
            check(&judge, repo, &item);
    judge_close(&judge);
}
