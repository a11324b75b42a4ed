/* A run of bytes in a file, and libarchive's views of it. Any failure refuses the import. */
#pragma once

#include <archive.h>

#include "helpers/import/digest.h"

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
    uint64_t consumed;   /* of the blob */
    uint64_t produced;
    uint64_t allowance;      /* producing more refuses the import */
    struct sha256_ctx *hash; /* of all that is produced, or NULL */
    char buffer[128 * KIB];
};

struct stream *stream_open(const struct blob *blob);
/* The next bytes, which last until the next call. 0 at the end. */
size_t stream_read(struct stream *stream, const void **bytes);
void stream_close(struct stream *stream);

/* A reader of the stream as a tar archive. */
struct archive *tar_open(struct stream *stream);
/* The next entry, or NULL at the end. */
struct archive_entry *tar_next(struct archive *tar, const struct stream *stream);
_Noreturn void tar_refuse(struct archive *tar, const struct stream *stream);
/* Without a digest, only this tells a whole archive from one cut between two entries. */
void tar_expect_end(struct archive *tar, const struct stream *stream);
