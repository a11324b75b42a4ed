/* The caller's tools in the sandbox: all of them with --host-tools, or those that a share has. */
#pragma once

#include "abi/plan/plan.h"
#include "cmd/plan/tools/find/search.h"

struct tools {
    struct tool_search search; /* empty without --host-tools */
    struct words variables;    /* NAME=VALUE; the guest's, unless the user gives others */
};

/* Adds to a view that has the user's own shares. On failure, says why and returns -errno. */
MUST_CHECK int tools_add(struct tools *tools, struct view *view, const struct options *options,
                         const struct user *user);

/* Its parts. */
void tools_choose_variables(struct tools *tools, const struct view *view, const struct user *user,
                            bool home_lasts);
void tools_count_shared_path(struct tools *tools, const struct view *view);
