/*
 * inotify events for what the host does in a share. They are the host kernel's own, less those that
 * are not true of what the guest sees: of hidden files, and of names that the guest has changed.
 */
#pragma once

#include "vfs/core/dentry.h"

/* Comes before an inode gets a watch. It is followed until it has none. 0 or -ENOMEM. */
MUST_CHECK int host_events_follow(struct dentry *dentry);
/* A watched inode, or this name in it, has had an event. So how it is now is no news. */
void host_events_note(struct inode *inode, const char *name);
/* It has lost its last watch, or now stands for another file of the host's. */
void host_events_reconsider(struct inode *inode);
