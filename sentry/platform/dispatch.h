/* From a notification to a handler, and from the handler's result to a reply or a parked call. */
#pragma once

#include "sentry/platform/lane.h"

void dispatch_init(void);
void dispatch(struct lane *lane, const struct seccomp_notif *notification);
/* The same for a host tid in the poll slot. False if it stands for no new call. */
bool dispatch_posted(pid_t host_tid);
