/* The programs that come with cordon, and how a confined one is put to work. */
#pragma once

#include <sys/types.h>

#include "base/compiler.h"

/* Opens one, such as "cordon-stub", for fexecve. Or -errno. */
MUST_CHECK int helper_open(const char *name);

/* Call it before a child is made: our own caller may have left SIGCHLD ignored. */
void helpers_keep_statuses(void);

/* A helper reads stdin and writes stdout. If it fails, its stderr says why. */
struct helper {
    const char *const *args;        /* from its name, up to a NULL */
    const char *const *environment; /* or NULL for none */

    /* Private. */
    pid_t pid;
    int refusal;
};

/*
 * On failure each of these says "cannot WHAT PATH" and why, and returns -errno. A helper that has
 * started must be finished.
 */
MUST_CHECK int helper_start(struct helper *helper, int input, int output);
MUST_CHECK int helper_finish(const struct helper *helper, const char *what, const char *path);
/* Instead, ends one whose outcome no longer matters, if it has started. */
void helper_stop(const struct helper *helper);
/* Both at once. `input` is a file, or -1. Returns one in memory that holds the output. */
MUST_CHECK int helper_run(struct helper *helper, int input, const char *what, const char *path);
