/* The operations of vfs/overlay/hooks.h that matter only on a share that is written through. */
#pragma once

#include "vfs/writeback/writeback.h"

MUST_CHECK int write_through_begin(struct dentry *entry, off_t end);
void write_through_end(struct node *node, enum edit edit, off_t start, off_t end);
MUST_CHECK int write_through_mkwrite(struct node *node);
void write_through_created(struct node *node);
void write_through_recorded(struct overlay *overlay);
MUST_CHECK int write_through_fsync(struct dentry *entry);
