/*
 * What a container has beyond a plain run, as fields (base/fields.h) in its launch. Those of a
 * process may also come with a live `exec`. A record is a field and those indented below it.
 *
 * Of a process:
 *   umask, no_new_privs, oom_score_adj, and any number of `group`
 *   bounding, permitted, effective, inheritable, ambient: capabilities, as masks
 *   rlimit=RESOURCE
 *       soft, hard
 *
 * Of the tree, once it is built:
 *   mount=PATH
 *       noexec, nosuid, ro, bytes
 *   mask=PATH
 *
 * Of the seccomp profile, if there is one:
 *   other_syscalls_fail=ERRNO, or 0
 *   syscall=NUMBER
 *       fails=ERRNO, unless the rule allows it
 *       argument=INDEX
 *           comparison, value, masked
 *
 * A container is a live sandbox whose first program waits for the request CONTAINER_OP_START.
 */
#pragma once

#include "abi/guest/mailbox.h"

#define CONTAINER_OP_START  "start"
#define CONTAINER_FIRST_PID 1

#define FILTER_CONDITIONS 6

enum comparison {
    COMPARE_NE,
    COMPARE_LT,
    COMPARE_LE,
    COMPARE_EQ,
    COMPARE_GE,
    COMPARE_GT,
    COMPARE_MASKED_EQ,
};
