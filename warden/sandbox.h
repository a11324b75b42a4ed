/* The life of a sandbox. A warden keeps exactly one, and exits when that ends. */
#pragma once

#include "warden/plan/plan.h"
#include "warden/services/link.h"

/* Call it before a plan is made. Opens the report and the log, which then record a failure too. */
void sandbox_prepare(const struct options *options, bool closed_stdio[3]);
/* Runs the plan's program, or serves clients if it has none. Exits as docs/cli.md says. */
_Noreturn void sandbox_run(const struct plan *made);

/* Has it end once it has handed over its changes: as if by `signal`, or with 0 by exit status 0. */
void sandbox_stop(int signal);
/* The same, for a sentry that has broken the rules. The run fails, however else it ends. */
void sandbox_distrust(const char *why);
/* Ends it at once. */
_Noreturn void sandbox_abort(const char *why);

_Noreturn void serve_exit(struct request *request);
