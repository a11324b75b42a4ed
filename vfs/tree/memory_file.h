/* Regular files in memory that are in no directory. Each is open for reading and writing. */
#pragma once

#include "vfs/core/file.h"

/* For shared anonymous mappings and System V segments. */
MUST_CHECK int memory_file_new(const char *name, off_t size, struct file **out);
/* One that all may read, with these bytes. It is not open. */
MUST_CHECK int memory_file_holding(const char *name, const void *bytes, size_t len,
                                   struct dentry **out);
/* For memfd_create. */
MUST_CHECK int memory_file_sealed(const char *name, mode_t mode, unsigned seals, struct file **out);
