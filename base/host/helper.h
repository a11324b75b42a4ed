/* The one way to start another program, to hear that it has ended, and to end it. */
#pragma once

#include <signal.h>

#include "base/list.h"

/* Opens a program that comes with cordon, such as "cordon-stub", for fexecve. Or -errno. */
MUST_CHECK int helper_open(const char *name);

enum helper_kind {
    /* It has its own process group, so that Ctrl-C is its parent's to handle, and no stderr. */
    HELPER_SILENT,
    /* It shares its parent's group and stderr. If that dies it gets SIGTERM, and can tidy up. */
    HELPER_IN_JOB,
    /* One of the user's, by its path. It shares stderr, but has its own session: no terminal. */
    HELPER_USERS,
};

/* It gets nothing of its parent's but an input and an output, and does not outlive it. */
struct helper {
    const char *const *args;        /* from its name, up to a NULL */
    const char *const *environment; /* or NULL for none */
    enum helper_kind kind;
    void (*exited)(int status); /* for helpers_check, or NULL. `status` is as wait4 gives it */

    pid_t pid;      /* 0 unless it runs */
    char why[1024]; /* once a silent one has ended: why it gave up, if it did */

    /* Private. */
    int refusal;
    struct list link;
};

/* On failure both say why and return -errno. */
MUST_CHECK int helper_start(struct helper *helper, int input, int output);
/* Returns a socket of this `type` that is its input, and also its output if `output` is -1. */
MUST_CHECK int helper_connect(struct helper *helper, int type, int output);

/* Returns its status, as wait4 gives it. */
int helper_wait(struct helper *helper);
/* The same, but if it failed, says "cannot WHAT PATH" and why, and returns -EIO. */
MUST_CHECK int helper_finish(struct helper *helper, const char *what, const char *path);
/* Ends one whose outcome no longer matters, if it runs. */
void helper_stop(struct helper *helper);
/* The same for all that are left, but for one that is tidying up. */
void helpers_stop(void);
/* To be called on each SIGCHLD. */
void helpers_check(void);

/* Has it exited? It is left to be reaped. */
bool child_has_exited(pid_t pid, siginfo_t *info);
