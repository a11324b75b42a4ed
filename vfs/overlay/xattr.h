/* A node's extended attributes, which live in memory: a host file starts with none. */
#pragma once

#include "vfs/overlay/node.h"

/* These three are operations of an inode. */
long node_getxattr(struct inode *inode, const char *name, const void **value);
int node_setxattr(struct dentry *dentry, const char *name, const void *value, size_t size,
                  int flags);
const char *node_listxattr(struct inode *inode, const char *previous);

void xattrs_release(struct node *node);
