/*
 * A pack's seal, by which damage to it is noticed: a checksum of the index and of each numbered
 * file. It is a file of its own in the pack's directory, written last. Release 0.1 wrote none.
 *
 * Checking all of a pack would take as long as reading it, so a file is checked when it is opened.
 */
#pragma once

#include "abi/stored/pack.h"

#define PACK_SEAL "seal"

/* A larger file is not read each time, unless the host has changed it since the pack was sealed. */
#define PACK_ALWAYS_CHECKED (256 * KIB)

struct pack_seal {
    uint64_t own_sum;  /* of the rest */
    int64_t sealed_at; /* in nanoseconds, by the clock of the pack's file system */
    uint64_t sums[];   /* by inode. The root's is that of the index */
};

size_t pack_seal_size(const struct pack *pack);
uint64_t pack_seal_sum(const struct pack *pack, const struct pack_seal *seal);

/* Maps it for good, as `pack->seal`. 0, -ENOENT if there is none, -EUCLEAN, or another -errno. */
MUST_CHECK int pack_map_seal(struct pack *pack, int directory);
/* Both pack_map_index and that, and then checks the index and the seal. -ENOKEY if there is no
 * seal. */
MUST_CHECK int pack_map_checked(struct pack *pack, int directory);

/* Is `fd` what the numbered file was? True if there is no seal to tell by. */
bool pack_file_is_sound(const struct pack *pack, uint32_t inode, int fd);
/* Opens a numbered file, and checks it. -EUCLEAN if it is damaged or missing, or another -errno. */
MUST_CHECK int pack_open_file(const struct pack *pack, int directory, uint32_t inode);
