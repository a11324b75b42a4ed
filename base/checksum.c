#include "base/checksum.h"

#include <errno.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

int read_blocks(int fd, uint64_t len, block_reader *take, void *context)
{
    uint8_t block[32 * KIB];

    for (uint64_t done = 0; done < len;) {
        ssize_t count = pread(fd, block, MIN(sizeof block, len - done), (off_t)done);

        if (count <= 0)
            return count ? -errno : -ENODATA;
        take(context, block, (size_t)count);
        done += (uint64_t)count;
    }
    return 0;
}

static void add_block(void *state, const uint8_t *bytes, size_t len)
{
    XXH3_64bits_update(state, bytes, len);
}

int checksum_file(int fd, uint64_t len, uint64_t *sum)
{
    XXH3_state_t state = {0};

    XXH3_64bits_reset(&state);

    int error = read_blocks(fd, len, add_block, &state);

    *sum = XXH3_64bits_digest(&state);
    return error;
}

uint64_t checksum_bytes(const void *bytes, size_t len)
{
    return XXH3_64bits(bytes, len);
}
