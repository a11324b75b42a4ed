/* Extended attributes. They live in the memory layer: a host file starts with none. */
#pragma once

#include "vfs/core/dentry.h"

/* `flags` may hold XATTR_CREATE and XATTR_REPLACE. */
MUST_CHECK int xattr_set(struct dentry *dentry, const char *name, const void *value, size_t size,
                         int flags);
MUST_CHECK int xattr_remove(struct dentry *dentry, const char *name);

/* Each returns the length. With a `size` of 0 nothing is copied. */
MUST_CHECK long xattr_get(struct dentry *dentry, const char *name, guest_ptr to, size_t size);
MUST_CHECK long xattr_list(struct dentry *dentry, guest_ptr to, size_t size);

void xattrs_release(struct list *xattrs);
