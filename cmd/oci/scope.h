/* --systemd-cgroup: a transient scope, whose cgroups systemd makes and then leaves to us. */
#pragma once

#include <sys/types.h>

#include "base/compiler.h"

struct scope {
    const char *unit; /* its name, which ends the path of each of its cgroups */
    pid_t keeper;     /* systemd removes a scope that is empty, so this waits in it */
    int hold;         /* until this is closed */
};

/* `path` is SLICE:PREFIX:NAME, or NULL. On failure, says why. */
MUST_CHECK int scope_start(struct scope *scope, const char *path, const char *id);
/* Ends the keeper, if there is one. */
void scope_release(struct scope *scope);
