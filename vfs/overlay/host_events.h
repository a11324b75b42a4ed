/*
 * inotify events for what the host does in a share. The sentry may not ask the host kernel for
 * them, so it looks at each watched file and directory in turn, as the guest would, and reports how
 * that differs from the last look.
 */
#pragma once

#include "vfs/core/dentry.h"

/* Comes before an inode gets a watch. It is looked at until it has none. 0 or -ENOMEM. */
MUST_CHECK int host_events_follow(struct dentry *dentry);
/* A watched inode, or this name in it, has had an event. So how it is now is no news. */
void host_events_note(struct inode *inode, const char *name);
