/* Open regular files of the layered file system. */
#pragma once

#include "vfs/overlay/node.h"

#ifndef F_SEAL_EXEC
#define F_SEAL_EXEC 0x20
#endif

/* Permissions have been checked. Honours O_TRUNC, and may park the call for a lease. */
MUST_CHECK int regular_open(struct dentry *dentry, int flags, struct file **out);
/* Refuses a file that is open for writing (ETXTBSY). */
MUST_CHECK int regular_open_program(struct dentry *dentry, struct file **out);

/* What opening or truncating must wait for or fail on: leases, running programs and mappings. */
MUST_CHECK int regular_admit(struct dentry *dentry, int flags);
/* Copies up a file that is both mapped and open to write: the host's would miss the writes. */
MUST_CHECK int regular_copy_ahead(struct dentry *dentry);
MUST_CHECK int regular_truncate(struct dentry *dentry, off_t size);
MUST_CHECK int regular_punch(struct dentry *dentry, off_t offset, off_t len);

/* The rest take any file, and give Linux's error for one of another kind. */
MUST_CHECK int file_allocate(struct file *file, int mode, off_t offset, off_t len);
MUST_CHECK int file_add_seals(struct file *file, unsigned seals);
MUST_CHECK int file_seals(struct file *file);

/* memory_file_new, with the mode and the seals that memfd_create asks for. */
MUST_CHECK int memory_file_sealed(const char *name, mode_t mode, unsigned seals, struct file **out);
