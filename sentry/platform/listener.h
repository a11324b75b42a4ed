/* The sentry thread that serves one lane's notifications. */
#pragma once

#include "sentry/platform/lane.h"

MUST_CHECK int listener_start(struct lane *lane);

/* Has the answer that this thread is about to give wake the guest on its own core. */
void listener_bring_here(uint64_t notification);

/* A thread that lasts as long as the sentry. It starts without the lock. */
MUST_CHECK int sentry_thread_start(void *(*run)(void *), void *argument);
