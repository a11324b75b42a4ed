/* What a container has beyond a plain run: see abi/warden/container.h. */
#pragma once

#include "base/fields.h"
#include "sentry/task/task.h"

/* Gives a new process, which has not yet executed anything, what `attributes` say of it. */
MUST_CHECK int container_prepare_process(struct task *t, struct fields attributes);

/* Both end the run if they fail. */
void container_restrict_tree(struct fields attributes);
void container_load_profile(struct fields attributes);
