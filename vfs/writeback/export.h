/* Writes a share's changes as a change set. rebase.h takes in the receipts. */
#pragma once

#include "base/text.h"
#include "vfs/writeback/writeback.h"

/* What one record was about. At most one is set; `entry` is a reference. */
struct exported {
    struct dentry *entry;
    struct departure *departure;
    bool is_origin; /* it is where the host had the next entry */
};

/* Zero it, and set `root`. */
struct export
{
    struct dentry *root;
    bool wants_receipts;
    struct text records; /* a `struct exported` for each, if it wants receipts */
    bool origin_stays;   /* the host refused to remove the one that was last met */
};

/* Is there anything to write? It may be wrong in saying yes. */
bool export_is_due(struct dentry *root);
/* The share is frozen. Calls `await_room` whenever `fd` is full. -errno if the set is unfinished.
 */
MUST_CHECK int export_write(struct export *export, int fd,
                            void (*await_room)(struct export *export));
