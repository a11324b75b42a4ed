/*
 * A frozen file system stands still, as after Linux's fsfreeze, while its changes are written to
 * the host. A call that would use it waits; the rest of the sandbox goes on. Only stores through a
 * mapping, and the closing of what is open, still reach it.
 *
 * The checks are where a call first meets a file system: at each step of a path, and for each
 * descriptor among its arguments. What acts for no call must look at `frozen` itself.
 */
#pragma once

#include "base/call.h"
#include "vfs/core/inode.h"

/* Woken when any file system is thawed. */
extern struct wait_queue filesystem_thawed;

void filesystem_freeze(struct filesystem *fs);
void filesystem_thaw(struct filesystem *fs);
bool filesystems_any_frozen(void);

/* Parks the current call until the next thaw. Returns what its handler should. */
MUST_CHECK static inline int call_wait_for_thaw(void)
{
    return call_wait_uninterruptible(&filesystem_thawed);
}

/* 0 if the current call, if there is one, may use this inode now. Otherwise as above. */
MUST_CHECK static inline int inode_await_thaw(const struct inode *inode)
{
    return unlikely(inode->fs->frozen) && current_call ? call_wait_for_thaw() : 0;
}
