/* What the files of this folder share. */
#pragma once

#include "sentry/trust/trust.h"

/* Several times the largest store that is in use. */
#define STORE_MAX (4 * MIB)
/* A bundle's first certificate begins within this. */
#define STORE_HEAD_BYTES (4 * KIB)

/* The root's own bundle, and whether the root came without one. */
extern const char *system_bundle;
extern bool system_bundle_is_spare;

/* The file at this path is a store, whatever its size, and so is any that takes its place. */
void store_remember(struct path path);
/* Appends the first `len` bytes of an overlay's regular file. May park the call. */
MUST_CHECK int store_read(struct dentry *dentry, size_t len, struct text *out);

/* `file` is open for writing. When it is closed, it loses any copy of what was added. */
MUST_CHECK int copies_watch(struct file *file);
