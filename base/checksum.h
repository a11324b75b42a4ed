/* A quick sum that shows damage to a file. It is no defence against whoever chooses the bytes. */
#pragma once

#include "base/compiler.h"

typedef void block_reader(void *context, const uint8_t *bytes, size_t len);

/* Each reads the first `len` bytes. 0, -ENODATA if the file ends first, or another -errno. */
MUST_CHECK int read_blocks(int fd, uint64_t len, block_reader *take, void *context);
MUST_CHECK int checksum_file(int fd, uint64_t len, uint64_t *sum);

uint64_t checksum_bytes(const void *bytes, size_t len);
