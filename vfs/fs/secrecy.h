/* Which of the host's files the guest may not read. */
#pragma once

#include "vfs/fs/node.h"

/* `entry` has just been found on the host. */
void secrecy_admit(struct dentry *entry);
/* The guest has been refused a file. If that is because it is hidden, tells the user, once. */
void secrecy_explain(const struct dentry *entry);
