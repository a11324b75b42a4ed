/* The life of a sandbox. A warden keeps exactly one, and exits when that ends. */
#pragma once

#include "warden/plan/plan.h"

/* Runs `options->command`, or serves clients if there is none. Exits as docs/cli.md says. */
_Noreturn void sandbox_run(const struct options *options);
/* The same, from a plan that the caller has made after confine_reserve_fds. */
_Noreturn void sandbox_run_plan(const struct plan *made);

/* For the services of a sandbox that is running. */
const struct plan *sandbox_plan(void);
/* Has it end once it has handed over its changes: as if by `signal`, or with 0 by exit status 0. */
void sandbox_stop(int signal);
/* Ends it at once. */
_Noreturn void sandbox_abort(const char *why);
