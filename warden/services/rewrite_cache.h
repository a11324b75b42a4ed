/*
 * The user's store of rewritten images, shared by all their sandboxes.
 *
 * An entry's name is only a hint. It is used if its label repeats the whole key asked for, the
 * image's checksum, and also the entry's own inode and birth time: a file that a guest prepared,
 * and that was written back into this directory, cannot know those.
 *
 * Where the source's identity proves nothing, the label also has a UMAC of its bytes. Each entry
 * has its own random key for that, drawn once the bytes are fixed. So nobody can make a file whose
 * entry will serve another, and the check is several times as quick as SHA-256.
 */
#pragma once

#include "base/host/file_identity.h"

#define REWRITE_CACHE_BYTES_MAX (128 * MIB)

/* It has no padding. */
struct rewrite_key {
    struct file_identity source; /* or just its size, if it is known by its bytes */
    uint64_t first_page;         /* then a checksum of that, to tell it from most others */
    uint64_t rewriter;           /* changes with that program */
};

/* In both, `source` is the file if it is known by its bytes, and otherwise -1. */

/* Opens an entry for reading, and gives its image's length, which may be 0. Or returns -errno. */
MUST_CHECK int rewrite_cache_open(const struct rewrite_key *key, int source, uint64_t *len);

/* Keeps a copy of `len` bytes of `image`, if it can, and drops the oldest entries to make room. */
void rewrite_cache_store(const struct rewrite_key *key, int source, int image, uint64_t len);
