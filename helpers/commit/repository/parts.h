/*
 * Private to this folder.
 *
 * A repository's members are the changes in its git directory. Each has its unit as `repository`,
 * and a `git_kind`. One that is `advised` has been decided on. One that is `dropped` leaves the
 * host's file as it is. One that is `alone` is held back, and the rest can do without it.
 */
#pragma once

#include "base/cursor.h"
#include "helpers/commit/guard/git.h"
#include "helpers/commit/repository/repository.h"

struct repository {
    struct repository *next;
    struct share *share;
    struct change_set *set;
    uint32_t unit;
    const char *first; /* the path of its first member */
    int len;           /* of its own path, with the slash: each member's starts so */
    bool is_new;

    struct text locks;  /* fields: each `lock` that is ours, and the first that is `busy` */
    struct text advice; /* as it came */
    unsigned reasons;   /* how many have been given */
};

static inline bool goes_together(const struct change *member)
{
    return member->git_kind >= GIT_FILE_STATE;
}

/* An object that git is still writing, and does not yet look at. */
static inline bool is_draft(const struct change *member)
{
    return member->git_kind == GIT_FILE_OBJECT && strncmp(basename(member->path), "tmp_", 4) == 0;
}

/* ask.c */
struct advised {
    struct cursor rest;
    struct repository_advice head;
    struct path_text path; /* from the top of the share; empty if it is no such path */
    struct change *change; /* at that path, or NULL */
    const char *bytes;     /* which do not end in a NUL */
};

/* Can the helper be shown the guest's side of it? */
bool repository_can_show(const struct change *member);
bool repository_is_released(const struct share *share, const char *path);
/* Fills `advice`. On failure says why, and returns -errno. */
MUST_CHECK int repository_ask(struct repository *repo);
bool repository_next_advice(const struct repository *repo, struct advised *item);

#define advice_for_each(item, repo)                                                                \
    for (struct advised item = {.rest = cursor_over((repo)->advice.data, (repo)->advice.len)};     \
         repository_next_advice(repo, &(item));)

/* amend.c */
/* Amends the set by the advice of two kinds, and puts those changes in the unit. 0 or -errno. */
MUST_CHECK int repository_amend(struct repository *repo, enum advice one, enum advice other);

/* lock.c */
void repository_lock(struct repository *repo);
void repository_unlock(struct repository *repo);

/* brings.c */
/* Holds back each change that would bring in a file which is held back or hidden. */
void repository_check_brought(struct repository *repo);

/* repository.c */
/* The member after `at`, or with NULL the first; or NULL. */
struct change *repository_next_member(const struct repository *repo, struct change *at);

#define members_for_each(at, repo)                                                                 \
    for (struct change *at = NULL; ((at) = repository_next_member(repo, at));)

/* Leaves a member unwritten with this fate; or, if `change` is none, the unit's first. */
void repository_leave(struct repository *repo, struct change *change, enum fate fate,
                      const char *why);
