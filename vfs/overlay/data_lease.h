/* Leases on the bytes of regular files. */
#pragma once

#include "vfs/core/lease.h"
#include "vfs/overlay/node.h"

/* The `lease` operation of an open regular file. */
void data_lease_renew(struct file *file, struct lease_hint hint);

/* Stamps the file with the time at which a guest read it under a lease. */
void data_leases_settle(struct node *node);

/* Gives back what was charged for growth by a journal; false if nothing was. Then, charges it
 * again. */
bool data_lease_refund(struct file *file);
void data_lease_recharge(struct file *file);
