/*
 * The bytes of a host file, kept against the day that neither a descriptor nor a name reaches them.
 *
 * A mapping keeps the host's inode alive, as a descriptor would, and costs no memory. A copy also
 * outlasts the host's rewriting of the file in place. The sentry never loads from the mapping,
 * since the host may truncate the file: only the host kernel reads it.
 */
#pragma once

#include "vfs/data/blocks.h"

/* All zeroes is none. */
struct backup {
    char *bytes;
    size_t len;
    bool is_copy;
};

/* Each replaces the backup, and leaves it empty if there is no room. */
void backup_map(struct backup *backup, int fd, size_t len);
void backup_copy(struct backup *backup, int fd, size_t len);
void backup_release(struct backup *backup);

/* Fills `to`, and returns the size of the file or -errno. */
MUST_CHECK off_t backup_restore(const struct backup *backup, struct blocks *to);
