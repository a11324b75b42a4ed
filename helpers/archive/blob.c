#include "helpers/archive/blob.h"

#include <errno.h>
#include <nettle/base16.h>

#define LOAD_MAX       (4 * MIB)
#define END_MARK_BYTES 512 /* tar writes twice this */

static _Noreturn void cannot_read(const char *name, int error)
{
    if (error == -ENODATA)
        refuse("%s is truncated", name);
    refuse("cannot read %s: %s", name, strerror(-error));
}

struct blob blob_of_file(int fd, const char *name)
{
    off_t size = lseek(fd, 0, SEEK_END);

    if (size < 0)
        cannot_read(name, -errno);
    return (struct blob){.name = name, .fd = fd, .size = size};
}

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

void digest_expect(const char *name, struct sha256_ctx *hash, const struct digest *expected)
{
    struct digest found = digest_finish(hash);

    if (strcmp(found.hex, expected->hex) != 0)
        refuse("%s does not match its digest: it should be sha256:%s, but is sha256:%s", name,
               expected->hex, found.hex);
}

void blob_verify(struct blob *blob, const struct digest *expected)
{
    struct sha256_ctx hash;

    if (strcmp(blob->digest.hex, expected->hex) == 0)
        return;
    sha256_init(&hash);

    int error = digest_add_file(&hash, blob->fd, blob->offset, blob->size);

    if (error)
        cannot_read(blob->name, error);
    digest_expect(blob->name, &hash, expected);
    blob->digest = *expected;
}

static void read_exactly(const struct blob *blob, uint64_t offset, char *buffer, size_t len)
{
    ssize_t got = pread(blob->fd, buffer, len, (off_t)(blob->offset + offset));

    if (got != (ssize_t)len)
        cannot_read(blob->name, got < 0 ? -errno : -ENODATA);
}

const char *blob_load(const struct blob *blob)
{
    if (blob->size > LOAD_MAX)
        refuse("%s is larger than %lu MiB", blob->name, LOAD_MAX / MIB);

    char *bytes = allocated(malloc(blob->size + 1));

    read_exactly(blob, 0, bytes, blob->size);
    return bytes;
}

static la_ssize_t read_blob(struct archive *reader, void *context, const void **bytes)
{
    struct stream *stream = context;
    size_t len = MIN(stream->blob.size - stream->consumed, sizeof stream->buffer);

    read_exactly(&stream->blob, stream->consumed, stream->buffer, len);
    stream->consumed += len;
    *bytes = stream->buffer;
    return (la_ssize_t)len;
}

static _Noreturn void cannot_decompress(const struct stream *stream)
{
    refuse("%s is truncated or damaged: %s", stream->blob.name,
           archive_error_string(stream->raw) ?: "it cannot be decompressed");
}

struct stream *stream_open(const struct blob *blob)
{
    struct stream *stream = allocated(calloc(1, sizeof *stream));
    struct archive *raw = allocated(archive_read_new());
    struct archive_entry *entry;

    stream->blob = *blob;
    stream->raw = raw;
    stream->allowance = UINT64_MAX;
    archive_read_support_filter_gzip(raw);
    archive_read_support_filter_zstd(raw);
    archive_read_support_filter_xz(raw);
    archive_read_support_filter_bzip2(raw);
    archive_read_support_format_raw(raw);
    archive_read_support_format_empty(raw);
    if (archive_read_open(raw, stream, NULL, read_blob, NULL) != ARCHIVE_OK)
        cannot_decompress(stream);
    if (archive_filter_count(raw) == 1) {
        archive_read_free(TAKE(stream->raw));
        stream->consumed = 0;
    } else if (archive_read_next_header(raw, &entry) != ARCHIVE_OK) {
        cannot_decompress(stream);
    }
    return stream;
}

size_t stream_read(struct stream *stream, const void **bytes)
{
    size_t len = 0;
    la_int64_t offset;

    if (!stream->raw)
        len = read_blob(NULL, stream, bytes);
    else if (archive_read_data_block(stream->raw, bytes, &len, &offset) < ARCHIVE_OK)
        cannot_decompress(stream);
    if (stream->hash && len)
        sha256_update(stream->hash, len, *bytes);
    if ((stream->produced += len) > stream->allowance)
        refuse("%s is padded with far more than its files hold", stream->blob.name);
    if (stream->progress)
        stream->progress(stream);
    return len;
}

void stream_close(struct stream *stream)
{
    archive_read_free(stream->tar);
    archive_read_free(stream->raw);
    free(stream);
}

static la_ssize_t read_stream(struct archive *reader, void *context, const void **bytes)
{
    return (la_ssize_t)stream_read(context, bytes);
}

/* 0 has libarchive read through instead. */
static la_int64_t skip_stream(struct archive *reader, void *context, la_int64_t wanted)
{
    struct stream *stream = context;
    uint64_t len = MIN((uint64_t)wanted, stream->blob.size - stream->consumed);

    if (stream->raw || stream->hash)
        return 0;
    stream->consumed += len;
    stream->produced += len;
    return (la_int64_t)len;
}

void tar_refuse(const struct stream *stream)
{
    refuse("%s is truncated, damaged or not a tar archive: %s", stream->blob.name,
           archive_error_string(stream->tar) ?: "it cannot be read");
}

static struct archive *tar_open(struct stream *stream)
{
    struct archive *tar = stream->tar = allocated(archive_read_new());

    archive_read_support_format_tar(tar);
    archive_read_support_format_empty(tar);
    archive_read_set_format_option(tar, "tar", "mac-ext", NULL); /* "._x" is a name like others */
    if (archive_read_open2(tar, stream, NULL, read_stream, skip_stream, NULL) != ARCHIVE_OK)
        tar_refuse(stream);
    return tar;
}

struct archive_entry *tar_next(struct stream *stream)
{
    struct archive_entry *entry;
    int status = archive_read_next_header(stream->tar ?: tar_open(stream), &entry);

    if (status == ARCHIVE_EOF)
        return NULL;
    /* In the C locale a name that is not ASCII draws a warning, and keeps its bytes. */
    if (status == ARCHIVE_WARN && strstr(archive_error_string(stream->tar) ?: "", "current locale"))
        status = ARCHIVE_OK;
    if (status != ARCHIVE_OK || !archive_entry_pathname(entry))
        tar_refuse(stream);
    return entry;
}

bool tar_next_block(const struct stream *stream, struct block *block)
{
    int status = archive_read_data_block(stream->tar, &block->bytes, &block->len, &block->offset);

    if (status != ARCHIVE_OK && status != ARCHIVE_EOF)
        tar_refuse(stream);
    return status == ARCHIVE_OK;
}

void tar_expect_end(const struct stream *stream)
{
    struct archive *tar = stream->tar;

    if (archive_filter_bytes(tar, 0) - archive_read_header_position(tar) < END_MARK_BYTES)
        refuse("%s is truncated: it has no end mark", stream->blob.name);
}
