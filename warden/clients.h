/* The warden of a sandbox that has no program of its own, and serves clients until it is stopped.
 */
#pragma once

#include "warden/plan/options.h"
#include "warden/plan/outcome.h"
#include "warden/services/service.h"

/* Call it before sandbox_run. `ready` is called once clients can connect. */
void live_on_ready(void (*ready)(void));
/* The sandbox is gone: tells the clients. `why` may be NULL. */
void live_finish(const struct ending *ending, const char *why);

extern const struct service live_service;
void serve_live(struct request *request);
