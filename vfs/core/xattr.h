/* Extended attributes. Who may use which names. */
#pragma once

#include "vfs/core/mount.h"

/* `flags` may hold XATTR_CREATE and XATTR_REPLACE. A NULL `value` removes it. */
MUST_CHECK int xattr_set(struct path path, const char *name, const void *value, size_t size,
                         int flags);

/* Each returns the length. With a `size` of 0 nothing is copied. */
MUST_CHECK long xattr_get(struct path path, const char *name, guest_ptr to, size_t size);
MUST_CHECK long xattr_list(struct path path, guest_ptr to, size_t size);
