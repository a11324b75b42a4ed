/* F_SETLEASE: the holder of an open file is signalled when another opens it, and the other waits.
 */
#pragma once

#include "vfs/core/inode.h"

#define LEASE_BREAK_SECONDS 45

/* `type` is F_RDLCK, F_WRLCK or F_UNLCK. `fd` is what the signal will report. */
MUST_CHECK int file_lease_set(struct file *file, int fd, int type);
int file_lease_get(struct file *file);

/* Before an open: 0 if no lease is in its way; otherwise -EAGAIN, or it parks the call. */
MUST_CHECK int file_leases_break(struct inode *inode, bool to_write, bool nonblocking);
