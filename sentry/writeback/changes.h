/* Sends the warden what the guest has changed in its shares. */
#pragma once

#include "abi/stored/changes.h"
#include "vfs/core/dentry.h"

/* At boot, for a mount. `number` is that of its launch entry. */
MUST_CHECK int changes_track(struct dentry *root, uint32_t number, enum keeping keeping,
                             bool is_live);

/* For sync and msync, on the shares that are written through. The call gets the host's error. */
MUST_CHECK int changes_sync(bool only_mappings);

/*
 * Has the host write, though not sync, all that is now due to those shares. That is done when
 * changes_are_flushed holds for the result; `filesystem_thawed` is woken whenever it may.
 */
uint64_t changes_flush(void);
bool changes_are_flushed(uint64_t flush);

/* The run is ending. */
void changes_send_last(void);
