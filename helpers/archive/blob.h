/* A run of bytes in a file, and libarchive's views of it. Any failure refuses. */
#pragma once

#include <archive.h>
#include <archive_entry.h>
#include <nettle/sha2.h>

#include "base/host/descriptor.h"
#include "base/host/resolve.h"
#include "base/host/words.h"
#include "helpers/confine/refuse.h"

/* SHA-256, as images write it. */
struct digest {
    char hex[2 * SHA256_DIGEST_SIZE + 1];
};

struct digest digest_finish(struct sha256_ctx *hash);
/* Adds a part of a file. 0, -ENODATA if the file ends first, or another -errno. It never refuses.
 */
MUST_CHECK int digest_add_file(struct sha256_ctx *hash, int fd, uint64_t offset, uint64_t len);

struct blob {
    const char *name; /* for messages */
    int fd;
    uint64_t offset, size;
    struct digest digest; /* empty until it has been verified */
};

struct blob blob_of_file(int fd, const char *name);
void blob_verify(struct blob *blob, const struct digest *expected);
void digest_expect(const char *name, struct sha256_ctx *hash, const struct digest *expected);
/* The whole of a small one. */
const char *blob_load(const struct blob *blob);

/* A blob's bytes, decompressed if it is compressed. */
struct stream {
    struct blob blob;
    struct archive *raw; /* NULL unless it is */
    struct archive *tar; /* its reader as a tar archive, from the first tar_next on */
    uint64_t consumed;   /* of the blob */
    uint64_t produced;
    uint64_t allowance;                            /* producing more refuses the import */
    struct sha256_ctx *hash;                       /* of all that is produced, or NULL */
    void (*progress)(const struct stream *stream); /* or NULL */
    char buffer[128 * KIB];
};

struct stream *stream_open(const struct blob *blob);
/* The next bytes, which last until the next call. 0 at the end. */
size_t stream_read(struct stream *stream, const void **bytes);
void stream_close(struct stream *stream);

/* Some of a file's bytes. */
struct block {
    const void *bytes;
    size_t len;
    la_int64_t offset;
};

/* The next entry, or NULL at the end. */
struct archive_entry *tar_next(struct stream *stream);
/* The next of that entry's bytes. False at their end. */
bool tar_next_block(const struct stream *stream, struct block *block);
_Noreturn void tar_refuse(const struct stream *stream);
/* Without a digest, only this tells a whole archive from one cut between two entries. */
void tar_expect_end(const struct stream *stream);
