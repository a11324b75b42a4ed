/* An index as a file (gitformat-index(5)). libgit2 reads it, but writes one only in place. */
#include <arpa/inet.h>
#include <nettle/sha1.h>
#include <sys/mman.h>

#include "abi/stored/change_set.h"
#include "helpers/git/repository/repository.h"

#define FIXED_ENTRY_BYTES 62
#define PADDING           "ZPAD" /* an extension that readers pass over */

/* A file in memory, made while that is still allowed. It cannot be made shorter. */
static int spare;

static void checksum(const void *bytes, size_t len, uint8_t sum[SHA1_DIGEST_SIZE])
{
    struct sha1_ctx hash;

    sha1_init(&hash);
    sha1_update(&hash, len, bytes);
    sha1_digest(&hash, SHA1_DIGEST_SIZE, sum);
}

void index_prepare(void)
{
    spare = memfd_create("index", MFD_CLOEXEC);
}

/* It gets a new checksum, which libgit2 insists on, though index.skipHash leaves zeroes. */
git_index *index_parse(struct bytes file)
{
    const size_t overhead = strlen(PADDING) + sizeof(uint32_t);
    off_t used = lseek(spare, 0, SEEK_END);

    if (file.len < SHA1_DIGEST_SIZE || used < 0)
        return NULL;

    size_t size = MAX((size_t)used, file.len + overhead);
    uint32_t padding = htonl(size - file.len - overhead);
    uint8_t *copy = allocated(calloc(1, size));
    git_index *index;

    memcpy(mempcpy(mempcpy(copy, file.data, file.len - SHA1_DIGEST_SIZE), PADDING, strlen(PADDING)),
           &padding, sizeof padding);
    checksum(copy, size - SHA1_DIGEST_SIZE, copy + size - SHA1_DIGEST_SIZE);
    if (lseek(spare, 0, SEEK_SET) || write(spare, copy, size) != (ssize_t)size ||
        git_index_open(&index, path_printf("/proc/self/fd/%d", spare).text))
        index = NULL;
    free(copy);
    return index;
}

static bool skips_hash(struct bytes file)
{
    static const char zeroes[SHA1_DIGEST_SIZE];

    return file.len >= sizeof zeroes &&
           memcmp(file.data + file.len - sizeof zeroes, zeroes, sizeof zeroes) == 0;
}

git_index *index_read(enum side side, const char *path)
{
    git_index *index;

    if (repo.is_opaque)
        return NULL;
    if (git_index_open(&index, path_on(side, path)) == 0)
        return index;

    struct bytes file = read_side(side, path);

    return skips_hash(file) ? index_parse(file) : NULL;
}

static void put_number(FILE *out, uint32_t number, size_t width)
{
    while (width--)
        (void)fputc((uint8_t)(number >> 8 * width), out);
}

/* Version 4 gives a path as how much to take off the last, and what to add. */
static void put_compressed(FILE *out, const char *path, const char *last)
{
    uint8_t number[16], *at = number + sizeof number;
    size_t common = 0;

    while (last[common] && last[common] == path[common])
        common++;

    size_t cut = strlen(last) - common;

    *--at = cut & 0x7f;
    while (cut >>= 7)
        *--at = 0x80 | (--cut & 0x7f);
    (void)fwrite(at, number + sizeof number - at, 1, out);
    (void)fwrite(path + common, strlen(path + common) + 1, 1, out);
}

static void put_entry(FILE *out, const git_index_entry *entry, const char *last, unsigned version)
{
    const uint32_t words[] = {entry->ctime.seconds, entry->ctime.nanoseconds,
                              entry->mtime.seconds, entry->mtime.nanoseconds,
                              entry->dev,           entry->ino,
                              entry->mode,          entry->uid,
                              entry->gid,           entry->file_size};
    uint16_t extended = entry->flags_extended & GIT_INDEX_ENTRY_EXTENDED_FLAGS;
    size_t len = strlen(entry->path), size = FIXED_ENTRY_BYTES + (extended ? 2 : 0) + len;

    for (size_t i = 0; i < ARRAY_SIZE(words); i++)
        put_number(out, words[i], 4);
    (void)fwrite(entry->id.id, GIT_OID_RAWSZ, 1, out);
    put_number(out,
               (entry->flags & (GIT_INDEX_ENTRY_VALID | GIT_INDEX_ENTRY_STAGEMASK)) |
                   (extended ? GIT_INDEX_ENTRY_EXTENDED : 0) |
                   MIN(len, (size_t)GIT_INDEX_ENTRY_NAMEMASK),
               2);
    put_number(out, extended, extended ? 2 : 0);
    if (version == 4)
        return put_compressed(out, entry->path, last);
    (void)fputs(entry->path, out);
    (void)fwrite((char[8]){0}, 8 - size % 8, 1, out);
}

struct bytes index_format(const git_index_entry *entries, size_t count, unsigned version)
{
    struct bytes file;
    FILE *out = allocated(open_memstream(&file.data, &file.len));
    uint8_t sum[SHA1_DIGEST_SIZE];

    for (size_t i = 0; version < 3 && i < count; i++)
        if (entries[i].flags_extended & GIT_INDEX_ENTRY_EXTENDED_FLAGS)
            version = 3;
    (void)fputs("DIRC", out);
    put_number(out, version, 4);
    put_number(out, count, 4);
    for (size_t i = 0; i < count; i++)
        put_entry(out, &entries[i], i ? entries[i - 1].path : "", version);
    (void)fflush(out);
    checksum(file.data, file.len, sum);
    (void)fwrite(sum, sizeof sum, 1, out);
    if (fclose(out))
        refuse("out of memory");
    return file;
}
