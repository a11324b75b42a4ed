/*
 * --disk on a share that is written through. What the host has taken leaves memory, and so that
 * count. As much of it as has made the host's file larger stays charged, as the file's `spent`,
 * until the file is truncated or removed. Without a limit nothing is counted.
 */
#pragma once

#include "vfs/writeback/writeback.h"

/* Comes before each change of a regular file, of whose bytes only `keep` matter. */
void spending_begin(struct node *node, off_t keep);
/* contents_shed, and the charge for it. */
void spending_shed(struct node *node);
void spending_end(struct node *node);
