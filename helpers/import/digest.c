#include "helpers/import/digest.h"

#include <errno.h>
#include <nettle/base16.h>
#include <unistd.h>

struct digest digest_finish(struct sha256_ctx *hash)
{
    uint8_t bytes[SHA256_DIGEST_SIZE];
    struct digest digest = {""};

    sha256_digest(hash, sizeof bytes, bytes);
    base16_encode_update(digest.hex, sizeof bytes, bytes);
    return digest;
}

int digest_add_file(struct sha256_ctx *hash, int fd, uint64_t offset, uint64_t len)
{
    static uint8_t buffer[128 * KIB];

    for (ssize_t got; len; offset += got, len -= got) {
        if ((got = pread(fd, buffer, MIN(len, sizeof buffer), (off_t)offset)) <= 0)
            return got ? -errno : -ENODATA;
        sha256_update(hash, got, buffer);
    }
    return 0;
}
