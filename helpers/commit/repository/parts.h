/* Private to this folder. */
#pragma once

#include <string.h>

#include "base/fields.h"
#include "helpers/commit/guard/git.h"
#include "helpers/commit/repository/repository.h"

/* A change in a git directory. It goes by its path, since amending a set moves the changes. */
struct member {
    const char *path;
    enum git_file kind;
    bool advised, dropped;
    bool alone; /* it is held back, and the rest can do without it */
};

struct repository {
    struct repository *next;
    struct share *share;
    struct change_set *set;
    uint32_t unit;
    size_t len; /* of its path, with the slash: each member's starts so */
    struct member *members;
    size_t count;
    bool is_new;

    struct text locks;  /* fields: each `lock` that is ours, and the first that is `busy` */
    struct text advice; /* as it came */
    unsigned reasons;   /* how many have been given */
};

static inline bool goes_together(enum git_file kind)
{
    return kind >= GIT_FILE_STATE;
}

/* An object that git is still writing, and does not yet look at. */
static inline bool is_draft(enum git_file kind, const char *path)
{
    return kind == GIT_FILE_OBJECT && strncmp(basename(path), "tmp_", 4) == 0;
}

/* ask.c */
struct advised {
    enum advice advice;
    mode_t mode;
    char path[PATH_MAX]; /* from the top of the share */
    const char *bytes;   /* which do not end in a NUL */
    size_t len, next;
};

/* Can the helper be shown the guest's side of it? */
bool repository_can_show(const struct change *change, enum git_file kind);
bool repository_is_released(const struct share *share, const char *path);
/* Fills `advice`. On failure says why, and returns -errno. */
MUST_CHECK int repository_ask(struct repository *repo);
/* Start with `next` zeroed. False at the end. */
bool repository_next_advice(const struct repository *repo, struct advised *item);

#define advice_for_each(item, repo)                                                                \
    for (struct advised item = {0}; repository_next_advice(repo, &(item));)

/* amend.c */
/* Amends the set by the advice of two kinds, and puts those changes in the unit. 0 or -errno. */
MUST_CHECK int repository_amend(struct repository *repo, enum advice one, enum advice other);

/* lock.c */
void repository_lock(struct repository *repo);
void repository_unlock(struct repository *repo);

/* brings.c */
/* Holds back each change that would bring in a file which is held back or hidden. 0 or -ENOMEM. */
MUST_CHECK int repository_check_brought(struct repository *repo);

/* repository.c */
/* Gives the change at `path`, or failing that the unit's first, a fate that leaves it unwritten. */
PRINTF(4, 5)
void repository_leave(struct repository *repo, const char *path, enum fate fate, const char *why,
                      ...);
/* What follows the share's own path in an absolute one, or NULL. */
const char *path_in_share(const struct share *share, const char *path);
