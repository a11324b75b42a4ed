/*
 * The helper has read the guest's bytes, so its advice is trusted only this far: it can open no
 * change that the guard has held, and can put bytes of its own only in an index, a ref or a reflog
 * of the repository that it was asked about. A change that it says nothing of is held back.
 */
#include "abi/helpers/listing.h"
#include "helpers/commit/repository/parts.h"
#include "helpers/commit/write/commit.h"
#include "helpers/commit/write/conflict.h"

#define REASONS_MAX       12
#define RESCUES_NAMED_MAX 4

static bool is_member(const struct repository *repo, const struct change *change)
{
    return change && change->repository == repo->unit;
}

/* Among them may be those of its submodules, and its own amendments. */
struct change *repository_next_member(const struct repository *repo, struct change *at)
{
    const struct change *end = repo->set->changes + repo->set->count;

    for (at = at ? at + 1 : change_set_get(repo->set, repo->first);
         at < end && strncmp(at->path, repo->first, repo->len) == 0; at++)
        if (is_member(repo, at))
            return at;
    return NULL;
}

/* Returns a list, the last first. */
static struct repository *gather(struct share *share, struct change_set *set)
{
    struct git_finder finder = {.share = share, .set = set};
    struct repository *all = NULL;

    if (!share->guarded || share->file_name)
        return NULL;
    changes_for_each(change, set) {
        struct repository *repo = all;

        change->git_kind = git_file_of(&finder, change);
        if (change->git_kind == GIT_FILE_WORKING || git_is_removed(&finder))
            continue;
        while (repo &&
               (repo->len != (int)finder.len || strncmp(repo->first, change->path, repo->len) != 0))
            repo = repo->next;
        if (!repo) {
            repo = word_alloc_zeroed(sizeof *repo);
            *repo = (struct repository){
                all, share, set, all ? all->unit + 1 : 1, change->path, .len = finder.len};
            all = repo;
        }
        change->repository = repo->unit;
    }
    return all;
}

static void add_why(struct change *change, const char *why)
{
    AUTO_BYTES char *before = change->why;

    change->why = word_printf("%s%s%s", before ?: "", before ? "; " : "", why);
}

static struct change *first_of_unit(const struct repository *repo, bool left)
{
    members_for_each(member, repo)
        if (goes_together(member) && (left ? member->fate > FATE_DONE : !member->dropped))
            return member;
    return NULL;
}

void repository_leave(struct repository *repo, struct change *change, enum fate fate,
                      const char *why)
{
    bool is_named = is_member(repo, change);

    change = is_named ? change : first_of_unit(repo, false);
    if (!change || (FATES_FINAL & 1U << change->fate))
        return;
    change->advised |= is_named;
    if (*why && repo->reasons++ < REASONS_MAX)
        add_why(change, why);

    /* What is still a conflict under --force cannot be forced. */
    if (change->fate != FATE_HELD)
        change->fate = fate == FATE_CONFLICT && repo->share->force ? FATE_FAILED : fate;
    change->error = -EBUSY; /* which no merge of text can mend */
    change->assessed = true;
}

/* A live guest is told that the host's file is not the one that it sent. */
static void drop(struct repository *repo, struct change *member)
{
    struct stat st;

    if (FATES_FINAL & 1U << member->fate || change_observe(repo->share, member, &st))
        return;
    change_mark_amended(member);
    member->assessed = member->dropped = true;
    member->fate = FATE_DONE;
}

/* The helper has weighed the host's side, so a different file there is no conflict. */
static void pass(struct repository *repo, struct change *member)
{
    conflict_assess(repo->share, member);
    if (member->fate == FATE_CONFLICT && !S_ISDIR(member->host_type) &&
        !change_has(member, KEEPS_DATA))
        member->fate = FATE_OPEN;
}

/* git touches an object that it would otherwise write again, and the host may since have packed it.
 */
static bool is_freshened(const struct change *member)
{
    return member->git_kind == GIT_FILE_OBJECT && !is_draft(member) &&
           (member->fate == FATE_LOST || (member->file && member->file->head.kind == RECORD_PATCH));
}

/* Is it litter, a file that was only touched, or the removal of a directory that git needs? */
static bool is_needless(const struct change *member, const char *name)
{
    return member->git_kind == GIT_FILE_LITTER || is_freshened(member) ||
           (change_has(member, KEEPS_DATA) && !change_is_moved(member)) ||
           (!member->file && (strcmp(name, "refs") == 0 || strcmp(name, "objects") == 0));
}

/* Deals with what needs no advice, and returns true if that is all. */
static bool settle_plain(struct repository *repo)
{
    bool all = true;

    members_for_each(member, repo) {
        bool is_open = member->fate == FATE_OPEN || member->fate == FATE_CONFLICT ||
                       (member->fate == FATE_LOST && is_freshened(member));

        /* As the worktree of another share, it may have been assessed as plain files. */
        if (is_open && member->git_kind != GIT_FILE_PLAIN)
            member->fate = FATE_OPEN;
        member->advised = member->git_kind == GIT_FILE_PLAIN || member->git_kind == GIT_FILE_LITTER;
        if (is_open && is_needless(member, member->path + repo->len)) {
            member->advised = true;
            drop(repo, member);
        } else if (is_open && member->git_kind == GIT_FILE_OBEYED) {
            member->advised = true; /* it was released */
        } else if (is_open && !repository_can_show(member)) {
            repository_leave(repo, member, FATE_HELD, "git would not write it so");
        }
        all = all && (member->advised || member->fate != FATE_OPEN);
    }
    return all;
}

static void follow_advice(struct repository *repo)
{
    advice_for_each(item, repo) {
        if (!is_member(repo, item.change) || item.head.advice > ADVICE_REMOVE)
            continue;
        item.change->advised = true;
        if (item.head.advice == ADVICE_PASS && item.change->fate == FATE_OPEN)
            pass(repo, item.change);
        else if (item.head.advice == ADVICE_DROP)
            drop(repo, item.change);
    }
}

static struct path_text text_of(const struct advised *item)
{
    return path_printf("%.*s", (int)MIN(item->head.size, sizeof item->path), item->bytes);
}

static void follow_objections(struct repository *repo, bool commits)
{
    advice_for_each(item, repo) {
        bool holds = item.head.advice == ADVICE_HOLD || item.head.advice == ADVICE_HOLD_ALONE;

        if (holds || (commits && item.head.advice == ADVICE_CONFLICT))
            repository_leave(repo, item.change, holds ? FATE_HELD : FATE_CONFLICT,
                             text_of(&item).text);
        if (item.head.advice == ADVICE_HOLD_ALONE && is_member(repo, item.change))
            item.change->alone = true;
    }
    repository_check_brought(repo);
}

/* Without these, what is left of a new repository would not be one. */
static bool is_foundation(struct repository *repo, const struct change *member)
{
    if (!repo->is_new || !member->file || member->fate != FATE_OPEN)
        return false;
    if (strcmp(member->path + repo->len, "HEAD") != 0)
        return member->git_kind == GIT_FILE_SHALLOW;

    AUTO_BYTES char *text = record_contents(member->file, PATH_MAX);

    return text && strncmp(text, "ref: ", 5) == 0;
}

static void form_unit(struct repository *repo)
{
    members_for_each(member, repo) {
        enum git_file kind = member->git_kind;
        bool joins = goes_together(member) || kind == GIT_FILE_OBJECT || kind == GIT_FILE_WORKTREE;

        if (!member->advised && member->fate == FATE_OPEN)
            repository_leave(repo, member, FATE_HELD, "");
        member->unit = joins && !member->alone && !is_foundation(repo, member) ? repo->unit : 0;
        member->turn =
            kind >= GIT_FILE_PACKED_REFS ? 2 + (kind == GIT_FILE_REF) : goes_together(member);
    }
}

/* The working file that the advice names, if it is in this share's set. */
static struct change *tracked(const struct share *share, const struct change_set *set,
                              const struct advised *item)
{
    struct path_text whole = text_of(item);

    return share && item->head.advice == ADVICE_TRACKS && path_in_share(share, whole.text)
               ? change_set_get(set, path_in_share(share, whole.text))
               : NULL;
}

/* One that is held back is not staged, or the index would be held too; the rest can go on. */
static int join_working_files(struct repository *repo)
{
    struct share *share = repo->share;
    int error = share->worktree ? commit_assess(share->worktree, share->worktree_set) : 0;

    advice_for_each(item, repo) {
        struct change *near = tracked(share, repo->set, &item);
        const struct change *far = tracked(share->worktree, share->worktree_set, &item);

        if (near && near->fate != FATE_HELD && near->fate != FATE_HIDDEN && !near->unit)
            near->unit = repo->unit;
        if (far && fates[far->fate].fails)
            repository_leave(repo, NULL, FATE_TOGETHER,
                             path_printf("%s cannot be written", far->path).text);
    }
    return error;
}

/* Without advice, what the user has released is written as plain files. True if that is all. */
static bool take_unexamined(struct repository *repo)
{
    bool all = true;

    members_for_each(member, repo) {
        if (member->advised || member->fate != FATE_OPEN)
            continue;
        member->advised = repository_is_released(repo->share, member->path);
        all = all && member->advised;
        if (member->advised && member->git_kind == GIT_FILE_OBJECT && !member->file)
            drop(repo, member);
    }
    return all;
}

/* If it `writes`, takes git's locks, which are held until it is released. */
static int prepare(struct repository *repo, bool writes)
{
    struct stat st;

    repo->is_new = share_stat(repo->share, path_printf("%.*sHEAD", repo->len, repo->first).text,
                              &st) == -ENOENT;
    if (settle_plain(repo)) {
        form_unit(repo);
        return 0;
    }
    if (writes)
        repository_lock(repo);

    bool examined = repository_ask(repo) == 0;
    int error = repository_amend(repo, ADVICE_WRITE, ADVICE_REMOVE);
    const char *busy = fields_get(fields_of(&repo->locks), "busy");

    follow_advice(repo);
    follow_objections(repo, true);
    if (busy)
        repository_leave(repo, NULL, FATE_CONFLICT,
                         path_printf("the host's git is at work, and has %s", busy).text);
    if (!examined && !take_unexamined(repo))
        repository_leave(repo, NULL, FATE_FAILED, "the repository could not be examined");
    form_unit(repo);
    return error ?: join_working_files(repo);
}

static int withhold(struct share *share, struct change_set *set)
{
    int error = share->withheld.len ? commit_assess(share, set) : 0;

    fields_for_each(path, fields_of(&share->withheld), "path") {
        struct change *change = change_set_get(set, path);

        if (change && change->fate == FATE_OPEN)
            change->fate = FATE_TOGETHER;
    }
    text_release(&share->withheld);
    return error;
}

static void tell_rescues(struct repository *repo, struct change *left)
{
    AUTO_TEXT struct text told = {0};
    size_t count = 0;

    advice_for_each(item, repo)
        if (item.head.advice == ADVICE_RESCUE && item.change && item.change->fate == FATE_DONE &&
            !strstr(told.data ?: "", item.path.text + repo->len) && ++count <= RESCUES_NAMED_MAX)
            text_printf(&told, "%s%s", count > 1 ? ", " : "the guest's commits are at ",
                        item.path.text + repo->len);
    if (count > RESCUES_NAMED_MAX)
        text_printf(&told, " and more in " RESCUE_REFS);
    if (told.len)
        add_why(left, told.data);
}

/*
 * Where a unit was left, writes its objects and keeps them reachable. What was dropped is part of
 * what is kept: the host may be different by then.
 */
static int rescue(struct repository *repo)
{
    struct share *worktree = repo->share->worktree;
    bool sound = true;

    members_for_each(member, repo) {
        if (member->git_kind == GIT_FILE_OBJECT && member->fate == FATE_TOGETHER) {
            member->fate = member->file ? FATE_OPEN : FATE_DONE;
            member->unit = member->file ? repo->unit : 0;
        }
        sound = sound && (member->git_kind != GIT_FILE_OBJECT || member->fate <= FATE_DONE);
        if (member->dropped && goes_together(member) && member->fate == FATE_DONE) {
            member->fate = FATE_TOGETHER;
            member->unit = 0;
        }
    }
    advice_for_each(item, repo) {
        const struct change *far = tracked(worktree, repo->share->worktree_set, &item);

        if (far)
            fields_add(&worktree->withheld, "path", far->path);
    }

    int error = sound ? repository_amend(repo, ADVICE_RESCUE, ADVICE_RESCUE) : 0;

    if (!error)
        commit_write(repo->share, repo->set);
    tell_rescues(repo, first_of_unit(repo, true));
    return error;
}

/* Has more been left than a file that the rest can do without? */
static bool unit_was_left(struct repository *repo)
{
    members_for_each(member, repo)
        if (goes_together(member) && member->fate > FATE_DONE && !member->alone)
            return true;
    return false;
}

/* Returns the next. */
static struct repository *release(struct repository *repo)
{
    struct repository *next = repo->next;

    repository_unlock(repo);
    share_leave(repo->share);
    text_release(&repo->advice);
    free(repo);
    return next;
}

int repositories_commit(struct share *share, struct change_set *set)
{
    struct repository *all = gather(share, set);
    int error = withhold(share, set), unfinished = 0;

    for (struct repository *repo = all; repo && !error; repo = repo->next)
        error = prepare(repo, true);
    if (!error && !(error = commit_assess(share, set)))
        commit_write(share, set);
    for (struct repository *repo = all; repo; repo = release(repo)) {
        if (!error && unit_was_left(repo))
            unfinished = rescue(repo) ?: unfinished;

        /* git removes a directory only if it is empty, too. */
        members_for_each(member, repo)
            if (member->fate == FATE_OCCUPIED)
                drop(repo, member);
    }
    return error ?: unfinished;
}

int repositories_rehearse(struct share *share, struct change_set *set, struct text *commits)
{
    int error = 0;

    for (struct repository *repo = gather(share, set); repo; repo = release(repo)) {
        error = error ?: prepare(repo, false);
        advice_for_each(item, repo)
            if (item.head.advice == ADVICE_COMMIT)
                fields_add(commits, "commit", text_of(&item).text);
    }
    return error ?: commit_assess(share, set);
}

int repositories_review(struct share *share, struct change_set *set)
{
    int error = 0;

    for (struct repository *repo = gather(share, set); repo; repo = release(repo))
        if (!error && !settle_plain(repo) && !(error = repository_ask(repo)))
            follow_objections(repo, false);
    return error;
}
