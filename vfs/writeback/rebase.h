/*
 * After a commit, each file that the host has taken becomes the host's again, and leaves memory as
 * soon as nothing would notice. What the host has refused stays a change.
 */
#pragma once

#include "vfs/writeback/export.h"

/* Takes in the receipts for a set. */
MUST_CHECK int export_settle(struct export *export, int receipts);
void export_release(struct export *export);

/*
 * A commit changes the times of the host's directories. These come before and after it, for each
 * dentry on the list of changes, so that the guest sees no change that it has seen already.
 */
void writeback_before_commit(struct dentry *entry);
void writeback_after_commit(struct dentry *entry);
/* Takes a dentry off the list of changes, if it no longer is one and nothing needs it there. */
void writeback_retire(struct dentry *entry);
