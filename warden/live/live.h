/* The warden of a sandbox that has no program of its own, and serves clients until it is stopped.
 */
#pragma once

#include "warden/plan/options.h"
#include "warden/plan/outcome.h"

static inline bool options_live(const struct options *options)
{
    return !options->command[0] || options->container;
}

/* Names the sandbox, if need be. If `command` cannot use the options, says why and is not 0. */
MUST_CHECK int live_check_options(struct options *given, const char *command);

/* Call it before sandbox_run. `ready` is called once clients can connect. */
void live_on_ready(void (*ready)(void));
/* The sandbox is gone: tells the clients. `why` may be NULL. */
void live_finish(const struct ending *ending, const char *why);
