/*
 * Raises wall 2, apart from the sentry's own filter, and starts a program behind it.
 *
 * The program leads a new session and process group, which all its descendants share. They all die
 * with the warden: as the contents of a pid namespace, or else by a pipe that signals the group.
 */
#pragma once

#include <sched.h>

#include "abi/plan/view.h"
#include "abi/warden/link.h"

struct confinement {
    int program;                   /* -1 raises the wall and exits, to see what the host grants */
    int fds[SENTRY_FD_FIRST_FREE]; /* what it gets at these numbers; none of them is among those */
    const struct view *view;       /* it also gets these descriptors, at the numbers they have */
    const cpu_set_t *cpus;         /* or NULL */
    const char *cgroup;            /* the file to join one by, or NULL */
    int oom_score;                 /* the guests', which the sentry has until it has a zygote */
};

/* What the host granted. */
struct wall {
    int landlock_abi;
    int namespaces; /* CLONE_NEW* */
};

/* The program's pid. If no wall can be raised, says why and returns -errno. */
MUST_CHECK pid_t confine_spawn(const struct confinement *confinement, struct wall *wall);
