/*
 * Keeps a guest's git in step with the host's, on a share whose changes wait for a commit.
 *
 * git rewrites its index when it only looks, and removes the refs and objects that it packs. Left
 * as ordinary changes, these would hide what the host's git does next: the guest would miss
 * objects, or commit an old index on a new HEAD and so undo the host's commit.
 */
#pragma once

#include "vfs/overlay/node.h"

/* Is this a git directory's "objects" or "refs", or below one? */
bool git_is_store(const struct dentry *dir);
/* In one, drops a whiteout if the host has changed what it hides. True if it has. */
bool git_lift_whiteout(struct dentry *whiteout);
/* If the guest once removed this store, hides only what it removed from it. */
void git_restore_whiteouts(struct dentry *dir);

/* Before a file is opened. If it is the guest's index, it gains what the host has staged since.
 * 0, or it parks the call. */
MUST_CHECK int git_update_index(struct dentry *entry);
