/*
 * The helper has read the guest's bytes, so its advice is trusted only this far: it can open no
 * change that the guard has held, and can put bytes of its own only in an index, a ref or a reflog
 * of the repository that it was asked about. A change that it says nothing of is held back.
 */
#include <errno.h>
#include <stdarg.h>
#include <string.h>

#include "helpers/commit/repository/parts.h"
#include "helpers/commit/write/commit.h"
#include "helpers/commit/write/conflict.h"

#define REASONS_MAX       12
#define RESCUES_NAMED_MAX 4

#define members_for_each(at, repo)                                                                 \
    for (struct member *at = (repo)->members; (at) && (at) < (repo)->members + (repo)->count;      \
         (at)++)

const char *path_in_share(const struct share *share, const char *path)
{
    size_t len = share->root_len;

    return len && !path_is_within(path, share->path) ? NULL : path + len + (path[len] == '/');
}

static struct change *change_of(const struct repository *repo, const struct member *member)
{
    return change_set_get(repo->set, member->path);
}

static int compare_member(const void *path, const void *member)
{
    return change_compare_paths(path, ((const struct member *)member)->path);
}

static struct member *member_at(const struct repository *repo, const char *path)
{
    return bsearch(path, repo->members, repo->count, sizeof *repo->members, compare_member);
}

static struct repository *repository_at(struct repository **all, const struct git_finder *finder,
                                        struct change_set *set)
{
    for (struct repository *repo = *all; repo; repo = repo->next)
        if (repo->len == finder->len && strncmp(repo->members->path, finder->last, repo->len) == 0)
            return repo;

    struct repository *repo = malloc(sizeof *repo);

    if (repo) {
        *repo = (struct repository){.next = *all,
                                    .share = finder->share,
                                    .set = set,
                                    .unit = *all ? (*all)->unit + 1 : 1,
                                    .len = finder->len};
        *all = repo;
    }
    return repo;
}

static int gather(struct repository **all, struct share *share, struct change_set *set)
{
    struct git_finder finder = {.share = share, .set = set};

    if (!share->guarded || share->file_name)
        return 0;
    changes_for_each(change, set) {
        enum git_file kind = git_file_of(&finder, change);

        if (kind == GIT_FILE_WORKING || git_is_removed(&finder))
            continue;

        struct repository *repo = repository_at(all, &finder, set);
        struct member *grown = repo ? repo->members : NULL;

        if (repo && !(repo->count & (repo->count - 1)))
            grown = reallocarray(grown, 2 * repo->count + 1, sizeof *grown);
        if (!grown)
            return -ENOMEM;
        repo->members = grown;
        grown[repo->count++] = (struct member){.path = change->path, .kind = kind};
    }
    return 0;
}

static void add_why(struct change *change, const char *why)
{
    AUTO_BYTES char *before = TAKE(change->why);

    if (asprintf(&change->why, "%s%s%s", before ?: "", before ? "; " : "", why) < 0)
        change->why = NULL;
}

static struct change *first_of_unit(const struct repository *repo, bool left)
{
    members_for_each(member, repo) {
        struct change *change = change_of(repo, member);

        if (goes_together(member->kind) && (left ? change->fate > FATE_DONE : !member->dropped))
            return change;
    }
    return NULL;
}

void repository_leave(struct repository *repo, const char *path, enum fate fate, const char *why,
                      ...)
{
    struct member *member = member_at(repo, path);
    struct change *change = member ? change_of(repo, member) : first_of_unit(repo, false);
    char text[PATH_MAX];
    va_list args;

    if (!change || (FATES_FINAL & 1U << change->fate))
        return;
    if (member)
        member->advised = true;
    va_start(args, why);
    (void)vsnprintf(text, sizeof text, why, args);
    va_end(args);
    if (*text && repo->reasons++ < REASONS_MAX)
        add_why(change, text);

    /* What is still a conflict under --force cannot be forced. */
    if (change->fate != FATE_HELD)
        change->fate = fate == FATE_CONFLICT && repo->share->force ? FATE_FAILED : fate;
    change->error = -EBUSY; /* which no merge of text can mend */
    change->assessed = true;
}

/* A live guest is told that the host's file is not the one that it sent. */
static void drop(struct repository *repo, struct member *member)
{
    struct change *change = change_of(repo, member);
    struct stat st;

    if (FATES_FINAL & 1U << change->fate || change_observe(repo->share, change, &st))
        return;
    if (!change->amended) {
        change->sent_gone = change->gone;
        change->sent_file = change->file;
    }
    change->amended = change->assessed = member->dropped = true;
    change->fate = FATE_DONE;
}

/* The helper has weighed the host's side, so a different file there is no conflict. */
static void pass(struct repository *repo, struct member *member)
{
    struct change *change = change_of(repo, member);

    if (change->fate != FATE_OPEN)
        return;
    conflict_assess(repo->share, change);
    if (change->fate == FATE_CONFLICT && !S_ISDIR(change->host_type) &&
        !change_has(change, KEEPS_DATA))
        change->fate = FATE_OPEN;
}

static bool is_touched_only(const struct change *change)
{
    return change_has(change, KEEPS_DATA) && !change->source &&
           !(change->origin && change->origin->head.size);
}

/* git touches an object that it would otherwise write again, and the host may since have packed it.
 */
static bool is_freshened(const struct member *member, const struct change *change)
{
    return member->kind == GIT_FILE_OBJECT && !is_draft(member->kind, member->path) &&
           (change->fate == FATE_LOST || (change->file && change->file->head.kind == RECORD_PATCH));
}

static bool is_needed_directory(const char *name)
{
    return strcmp(name, "refs") == 0 || strcmp(name, "objects") == 0;
}

/* Deals with what needs no advice, and returns true if that is all. */
static bool settle_plain(struct repository *repo)
{
    bool all = true;

    members_for_each(member, repo) {
        struct change *change = change_of(repo, member);
        bool is_open = change->fate == FATE_OPEN || change->fate == FATE_CONFLICT ||
                       (change->fate == FATE_LOST && is_freshened(member, change));

        /* As the worktree of another share, it may have been assessed as plain files. */
        if (is_open && member->kind != GIT_FILE_PLAIN)
            change->fate = FATE_OPEN;
        member->advised = member->kind == GIT_FILE_PLAIN || member->kind == GIT_FILE_LITTER;
        if (is_open && (member->kind == GIT_FILE_LITTER || is_touched_only(change) ||
                        is_freshened(member, change) ||
                        (!change->file && is_needed_directory(member->path + repo->len)))) {
            member->advised = true;
            drop(repo, member);
        } else if (is_open && member->kind == GIT_FILE_OBEYED) {
            member->advised = true; /* it was released */
        } else if (is_open && !repository_can_show(change, member->kind)) {
            repository_leave(repo, member->path, FATE_HELD, "git would not write it so");
        }
        all = all && (member->advised || change->fate != FATE_OPEN);
    }
    return all;
}

static void follow_advice(struct repository *repo)
{
    advice_for_each(item, repo) {
        struct member *member = member_at(repo, item.path);

        if (!member || item.advice > ADVICE_REMOVE)
            continue;
        member->advised = true;
        if (item.advice == ADVICE_PASS)
            pass(repo, member);
        else if (item.advice == ADVICE_DROP)
            drop(repo, member);
    }
}

static int follow_objections(struct repository *repo, bool commits)
{
    advice_for_each(item, repo) {
        bool holds = item.advice == ADVICE_HOLD || item.advice == ADVICE_HOLD_ALONE;

        if (holds || (commits && item.advice == ADVICE_CONFLICT))
            repository_leave(repo, item.path, holds ? FATE_HELD : FATE_CONFLICT, "%.*s",
                             (int)MIN(item.len, PATH_MAX), item.bytes);
    }
    return repository_check_brought(repo);
}

/* Without these, what is left of a new repository would not be one. */
static bool is_foundation(struct repository *repo, const struct member *member)
{
    const struct change *change = change_of(repo, member);

    if (!repo->is_new || !change->file || change->fate != FATE_OPEN)
        return false;
    if (strcmp(member->path + repo->len, "HEAD") != 0)
        return member->kind == GIT_FILE_SHALLOW;

    AUTO_BYTES char *text = record_contents(change->file, PATH_MAX);

    return text && strncmp(text, "ref: ", 5) == 0;
}

static void form_unit(struct repository *repo)
{
    members_for_each(member, repo) {
        struct change *change = change_of(repo, member);
        enum git_file kind = member->kind;
        bool joins = goes_together(kind) || kind == GIT_FILE_OBJECT || kind == GIT_FILE_WORKTREE;

        if (!member->advised && change->fate == FATE_OPEN)
            repository_leave(repo, member->path, FATE_HELD, "%s", "");
        change->unit = joins && !is_foundation(repo, member) ? repo->unit : 0;
        change->turn =
            kind >= GIT_FILE_PACKED_REFS ? 2 + (kind == GIT_FILE_REF) : goes_together(kind);
    }
    advice_for_each(item, repo)
        if (item.advice == ADVICE_HOLD_ALONE && member_at(repo, item.path)) {
            member_at(repo, item.path)->alone = true;
            change_set_get(repo->set, item.path)->unit = 0;
        }
}

/* The working file that the advice names, if it is in this share's set. */
static struct change *tracked(const struct share *share, const struct change_set *set,
                              const struct advised *item)
{
    char path[2 * PATH_MAX];

    (void)snprintf(path, sizeof path, "%.*s", (int)MIN(item->len, sizeof path), item->bytes);
    return share && item->advice == ADVICE_TRACKS && path_in_share(share, path)
               ? change_set_get(set, path_in_share(share, path))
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
        if (far &&
            (far->fate == FATE_CONFLICT || far->fate == FATE_FAILED || far->fate == FATE_LOST))
            repository_leave(repo, "", FATE_TOGETHER, "%s cannot be written", far->path);
    }
    return error;
}

/* Without advice, what the user has released is written as plain files. True if that is all. */
static bool take_unexamined(struct repository *repo)
{
    bool all = true;

    members_for_each(member, repo) {
        const struct change *change = change_of(repo, member);

        if (member->advised || change->fate != FATE_OPEN)
            continue;
        member->advised = repository_is_released(repo->share, member->path);
        all = all && member->advised;
        if (member->advised && member->kind == GIT_FILE_OBJECT && !change->file)
            drop(repo, member);
    }
    return all;
}

static int prepare(struct repository *repo)
{
    char head[PATH_MAX + sizeof "HEAD"];
    struct stat st;

    (void)snprintf(head, sizeof head, "%.*sHEAD", (int)repo->len, repo->members->path);
    repo->is_new = share_stat(repo->share, head, &st) == -ENOENT;
    if (settle_plain(repo)) {
        form_unit(repo);
        return 0;
    }
    repository_lock(repo);

    bool examined = repository_ask(repo) == 0;
    int error = repository_amend(repo, ADVICE_WRITE, ADVICE_REMOVE);
    const char *busy = fields_get(fields_of(&repo->locks), "busy");

    follow_advice(repo);
    error = error ?: follow_objections(repo, true);
    if (busy)
        repository_leave(repo, "", FATE_CONFLICT, "the host's git is at work, and has %s", busy);
    if (!examined && !take_unexamined(repo))
        repository_leave(repo, "", FATE_FAILED, "the repository could not be examined");
    form_unit(repo);
    return error ?: join_working_files(repo);
}

static void withhold(struct share *share, struct change_set *set)
{
    fields_for_each(path, fields_of(&share->withheld), "path") {
        struct change *change = change_set_get(set, path);

        if (change && change->fate == FATE_OPEN)
            change->fate = FATE_TOGETHER;
    }
    text_release(&share->withheld);
}

/* Takes git's locks, so whatever it returns, `*all` must be given to finish_all. */
static int prepare_all(struct repository **all, struct share *share, struct change_set *set)
{
    int error = gather(all, share, set);

    if (share->withheld.len) {
        error = error ?: commit_assess(share, set);
        withhold(share, set);
    }
    for (struct repository *repo = *all; repo && !error; repo = repo->next)
        error = prepare(repo);
    return error;
}

static void tell_rescues(struct repository *repo, struct change *left)
{
    AUTO_TEXT struct text told = {0};
    size_t count = 0;

    advice_for_each(item, repo) {
        const struct change *change = change_set_get(repo->set, item.path);

        if (item.advice == ADVICE_RESCUE && change && change->fate == FATE_DONE &&
            !strstr(told.data ?: "", item.path + repo->len) && ++count <= RESCUES_NAMED_MAX)
            text_printf(&told, "%s%s", count > 1 ? ", " : "the guest's commits are at ",
                        item.path + repo->len);
    }
    if (count > RESCUES_NAMED_MAX)
        text_printf(&told, " and more in " RESCUE_REFS);
    if (told.len)
        add_why(left, told.data);
}

/* What was dropped is part of what is kept: the host may be different by then. */
static int rescue(struct repository *repo)
{
    struct share *worktree = repo->share->worktree;
    bool sound = true;

    members_for_each(member, repo) {
        struct change *change = change_of(repo, member);

        if (member->kind == GIT_FILE_OBJECT && change->fate == FATE_TOGETHER) {
            change->fate = change->file ? FATE_OPEN : FATE_DONE;
            change->unit = change->file ? repo->unit : 0;
        }
        sound = sound && (member->kind != GIT_FILE_OBJECT || change->fate <= FATE_DONE);
        if (member->dropped && goes_together(member->kind) && change->fate == FATE_DONE) {
            change->fate = FATE_TOGETHER;
            change->unit = 0;
        }
    }
    advice_for_each(item, repo) {
        const struct change *far = tracked(worktree, repo->share->worktree_set, &item);

        if (far)
            fields_add(&worktree->withheld, "path", far->path);
    }

    int error = (sound ? repository_amend(repo, ADVICE_RESCUE, ADVICE_RESCUE) : 0)
                    ?: commit_write(repo->share, repo->set);

    tell_rescues(repo, first_of_unit(repo, true));
    return error;
}

/* Has more been left than a file that the rest can do without? */
static bool unit_was_left(struct repository *repo)
{
    bool left = false;

    members_for_each(member, repo) {
        const struct change *change = change_of(repo, member);

        left = left || (goes_together(member->kind) && change->fate > FATE_DONE && !member->alone);
    }
    return left;
}

static void release(struct repository *repo)
{
    repository_unlock(repo);
    share_leave(repo->share);
    text_release(&repo->advice);
    free(repo->members);
    free(repo);
}

/* Where a unit was left, writes its objects and keeps them reachable. */
static int finish_all(struct repository *all, bool written)
{
    int error = 0;

    for (struct repository *repo; (repo = all); release(repo)) {
        all = repo->next;
        if (written && unit_was_left(repo))
            error = rescue(repo) ?: error;

        /* git removes a directory only if it is empty, too. */
        members_for_each(member, repo)
            if (change_of(repo, member)->fate == FATE_OCCUPIED)
                drop(repo, member);
    }
    return error;
}

int repositories_commit(struct share *share, struct change_set *set)
{
    struct repository *all = NULL;
    int error = prepare_all(&all, share, set) ?: commit_assess(share, set) ?: commit_write(share, set);
    int unfinished = finish_all(all, !error);

    return error ?: unfinished;
}

int repositories_review(struct share *share, struct change_set *set)
{
    struct repository *all = NULL;
    int error = gather(&all, share, set);

    for (struct repository *repo; (repo = all); release(repo)) {
        all = repo->next;
        if (!error && !settle_plain(repo))
            error = repository_ask(repo) ?: follow_objections(repo, false);
    }
    return error;
}
