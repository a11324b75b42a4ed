/* SHA-256, as images write it. */
#pragma once

#include <nettle/sha2.h>

#include "base/compiler.h"

struct digest {
    char hex[2 * SHA256_DIGEST_SIZE + 1];
};

struct digest digest_finish(struct sha256_ctx *hash);
/* Adds a part of a file. 0, -ENODATA if the file ends first, or another -errno. */
MUST_CHECK int digest_add_file(struct sha256_ctx *hash, int fd, uint64_t offset, uint64_t len);
