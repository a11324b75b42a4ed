/*
 * Which pages of a file that is written through has the guest changed by a mapping? The host's copy
 * cannot tell, since others may write it. So each page has a copy or a hash of what the guest last
 * sent or got.
 */
#pragma once

#include "vfs/writeback/writeback.h"

/* Comes before the first mapping that can be written. 0 or -errno. */
MUST_CHECK int stores_watch(struct node *node);
/* Adds the pages that have changed to the file's edits. 0 or -errno. */
MUST_CHECK int stores_collect(struct node *node);
/* These are the bytes that went to the host, though the guest may since have stored others. */
void stores_sent(struct node *node, off_t offset, const char *bytes, size_t len);
/* A mapped file cannot leave memory. Has the host all that it is known to have there? */
bool stores_may_follow(const struct dentry *entry);
/* If so, brings in what others have written. 1 if there was anything, or else 0 or -errno. */
int stores_follow_host(struct node *node);
void stores_release(struct node *node);
