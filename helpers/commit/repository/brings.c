/* What an index or a commit would put in a worktree is judged as if the guest had put it there. */
#include <errno.h>
#include <string.h>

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
    guard_free(TAKE(judge->guard));
    if (TAKE(judge->share) == &judge->unshared)
        close(judge->unshared.root);
}

static int judge_open(struct judge *judge, struct repository *repo, const char *top)
{
    struct share *share = repo->share;
    const struct change_set *set = repo->set;

    if (strcmp(judge->top, top) == 0)
        return 0;
    judge_close(judge);
    (void)snprintf(judge->top, sizeof judge->top, "%s", top);
    if (share->worktree && path_in_share(share->worktree, top)) {
        set = share->worktree_set;
        share = share->worktree;
    } else if (!path_in_share(share, top)) {
        judge->unshared = (struct share){.path = judge->top,
                                         .guest_path = judge->top,
                                         .guarded = true,
                                         .secrets = share->secrets,
                                         .release = share->release};
        if (share_open(&judge->unshared) == 0) {
            share = &judge->unshared;
            set = &judge->nothing;
        }
    }
    judge->share = share;
    judge->set = set;
    judge->guard = guard_new(share, set);
    return judge->guard ? 0 : -ENOMEM;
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

static int check(struct judge *judge, struct repository *repo, const struct advised *item)
{
    char text[3 * PATH_MAX + 3] = "";

    memcpy(text, item->bytes, MIN(item->len, sizeof text - 3));

    const char *name = strchr(text, '\0') + 1, *target = strchr(name, '\0') + 1;
    int error = judge_open(judge, repo, text);
    enum fate fate = error ? FATE_OPEN : fate_of(judge, name, item->mode, target);

    if (fate == FATE_HIDDEN)
        repository_leave(repo, item->path, FATE_HELD, "it would %s %s, which is hidden (--show)",
                         item->mode ? "bring in" : "remove", name);
    else if (fate != FATE_OPEN && !repository_is_released(repo->share, item->path))
        repository_leave(repo, item->path, FATE_HELD, "it would %s %s, which is held back",
                         item->mode ? "bring in" : "remove", name);
    return error;
}

int repository_check_brought(struct repository *repo)
{
    struct judge judge = {0};
    int error = 0;

    for (struct advised item = {0}; !error && repository_next_advice(repo, &item);)
        if (item.advice == ADVICE_BRINGS)
            error = check(&judge, repo, &item);
    judge_close(&judge);
    return error;
}
