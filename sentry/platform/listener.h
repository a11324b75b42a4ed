/* The sentry threads that serve lanes' notifications: one to a lane at any time. */
#pragma once

#include "sentry/platform/lane.h"

MUST_CHECK int listener_start(struct lane *lane);

/* Has the answer that this thread is about to give wake the guest on its own core. */
void listener_bring_here(uint64_t notification);

/*
 * Sending a descriptor waits until the guest has run. Only a lane's thread may do that, and only
 * between these two calls, so that another can take over the lane if it is long. False on any
 * other.
 */
MUST_CHECK bool listener_begin_send(void);
void listener_end_send(void);
/* Without the lock: installs `fd` as descriptor `at` in the process that made the notification. */
MUST_CHECK int listener_send_fd(int listener, uint64_t notification, int fd, int at);
