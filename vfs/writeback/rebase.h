/*
 * After a commit, each file that the host has taken becomes the host's again, and leaves memory as
 * soon as nothing would notice. What the host has refused stays a change.
 */
#pragma once

#include "vfs/writeback/writeback.h"

/*
 * The host now has `entry` as the guest does, and its parent is in place.
 * Makes it an original again. It is left as it was if the host's file cannot be found.
 */
void writeback_rebase(struct dentry *entry, const struct change_receipt *receipt);
/* The host has since written to `path` itself, so the guest's change there, if any, is dropped. */
void writeback_yield(struct dentry *root, const char *path);
/* The host did not take `entry`, or not all of it. */
void writeback_refuse(struct dentry *entry, const struct change_receipt *receipt);
/*
 * A commit changes the times of the host's directories. These come before and after it, for each
 * dentry on the list of changes, so that the guest sees no change that it has seen already.
 */
void writeback_before_commit(struct dentry *entry);
void writeback_after_commit(struct dentry *entry);
/* Takes a dentry off the list of changes, if it no longer is one and nothing needs it there. */
void writeback_retire(struct dentry *entry);
