/* Sends the warden what the guest has changed in its shares. */
#pragma once

#include "abi/stored/changes.h"
#include "vfs/core/dentry.h"

/* At boot, for a mount. `number` is that of its launch entry. */
MUST_CHECK int changes_track(struct dentry *root, uint32_t number, enum keeping keeping,
                             bool is_live);

/* For sync and msync, on the shares that are written through. 0 or the host's error. */
int changes_sync(void);
MUST_CHECK int changes_sync_mappings(void);

/* Has the host written, though not synced, all that is due to those shares. */
void changes_flush(void);

/* The run is ending. */
void changes_send_last(void);
