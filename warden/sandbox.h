/* The life of a sandbox. A warden keeps exactly one, and exits when that ends. */
#pragma once

#include "abi/plan/plan.h"
#include "warden/limits/outcome.h"
#include "warden/services/link.h"

/* ---- For a front end. ---- */

/* Call it before a plan is made, so that a failure to make one can be recorded. */
void sandbox_prepare(const struct options *given);
/* For a sandbox that serves clients: `ready` is called once they can connect. */
void live_on_ready(void (*ready)(void));
/* Runs the plan's program, or serves clients if it has none. Exits as docs/cli.md says. */
_Noreturn void sandbox_run(const struct plan *made);
/* Ends it at once. */
_Noreturn void sandbox_abort(const char *why);

/* ---- Between the files of this folder. ---- */

/* Has it end once it has handed over its changes: as if by `signal`, or with 0 by exit status 0. */
void sandbox_stop(int signal);
/* The same, for a sentry that has broken the rules. The run fails, however else it ends. */
void sandbox_distrust(const char *why);
/* For a signal that urges the end once the hand-over has begun, when no guest is left to take it.
 */
void sandbox_cut_short(int signal);
void sandbox_check_sentry(void); /* after each SIGCHLD */
_Noreturn void serve_exit(struct request *request);

/* The one way by which a sentry's request reaches a handler. */
void monitor_serve(struct request *request);

/* Call it before the launch, so that none is lost. */
MUST_CHECK int signals_start(void);

MUST_CHECK int live_start(void); /* on failure, says why */
void live_stop(int signal);
void live_finish(const struct ending *ending); /* the sandbox is gone: tells the clients */
void serve_live(struct request *request);
