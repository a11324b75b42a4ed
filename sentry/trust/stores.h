/* What the files of this folder share. */
#pragma once

#include <limits.h>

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
/*
 * Writes the path of a file that has the store at `path` and the authority, for any program. False
 * if a variable may as well go on naming `path`.
 */
bool store_alias(struct path path, char alias[static PATH_MAX]);
/* Appends the first `len` bytes of an overlay's regular file. May park the call. */
MUST_CHECK int store_read(struct dentry *dentry, size_t len, struct text *out);

/* ---- Of the process that is calling. ---- */

/* Has it mapped a file whose name contains `part`? */
bool reader_has_mapped(const char *part);
/* False for cp, tar, sha256sum and a shell. */
bool reader_speaks_tls(void);
bool reader_is_java(void);

enum purpose {
    AS_DATA,
    FOR_EITHER,
    TO_VERIFY
};

/* Why it opens the file `name`. That `is_default` if OpenSSL would look there without being asked.
 */
enum purpose reader_purpose(const char *name, int flags, bool is_default);

/* ---- Copies. ---- */

/* `file` is open for writing. When it is closed, it loses any copy of what was added. */
MUST_CHECK int copies_watch(struct file *file);
