/*
 * Finds what the caller's tools need of the host: from each directory of PATH to its installation,
 * and on through the links and scripts in it to theirs.
 *
 * What lies in one of the user's shares, or in the current directory, may be a stranger's work. A
 * link or a script there leads out only to an installation of Python, as a venv's must.
 */
#pragma once

#include "abi/plan/view.h"
#include "base/host/table.h"

struct tool_search {
    const struct view *view;
    /* Each is keyed by a real path. */
    struct table shares;   /* what led to it */
    struct table links;    /* on the way to those; its target */
    struct table left_out; /* why, to follow the path in a sentence */

    /* Private. */
    const char *cause;
    const char *current_directory;
    struct table seen;
};

/* `program` is as the user gave it, or NULL. */
void tools_search(struct tool_search *search, const struct view *view, const char *shell,
                  const char *program);
/* The outermost of its shares that holds this real path, or NULL. */
const char *tools_share_holding(const struct tool_search *search, const char *path);
