/*
 * Finds what the caller's tools need of the host: from each directory of PATH to its installation,
 * and on through the links and scripts in it to theirs.
 *
 * What a stranger may have written leads out of its tree only to an installation of Python, as a
 * venv's must. That is all of the user's shares, the current directory and the repositories around
 * them; any venv or node_modules; and the scripts in any other repository, unless PATH names their
 * directory, to which no guest's change is written unasked.
 */
#pragma once

#include "abi/plan/view.h"
#include "base/host/table.h"

struct tool_search {
    const struct view *view;
    /* Each is keyed by a real path. */
    struct table shares;   /* what led to it */
    struct table links;    /* on the way to those */
    struct table left_out; /* why, to follow the path in a sentence */
    struct table refused;  /* a program that is not followed; where it leads */

    /* Private. */
    const char *cause;
    struct words strangers; /* trees beside the user's shares, the innermost first */
    struct table seen;
};

/* `program` is as the user gave it, or NULL. */
void tools_search(struct tool_search *search, const struct view *view, const char *shell,
                  const char *program);
/* The outermost of its shares that holds this real path, or NULL. */
const char *tools_share_holding(const struct tool_search *search, const char *path);
