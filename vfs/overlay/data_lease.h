/* Leases on the bytes of regular files. */
#pragma once

#include "vfs/core/lease.h"
#include "vfs/overlay/node.h"

/* The `lease` operation of an open regular file. */
void data_lease_renew(struct file *file, off_t reached);

/* Charges for growth by a journal, or gives that back. True if the lease now has the credit. */
bool data_lease_set_credit(struct file *file, bool wanted);
