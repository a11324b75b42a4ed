/* Calls on regular files and directories, answered under a lease. */
#include <asm/ioctls.h>
#include <linux/fcntl.h>
#include <linux/fs.h>

#include "loader/stub/lease.h"

#define FRESH_TICKS 500000

/* The file's size, or NOT_LEASED. */
static int64_t known_size(const struct shared_lease *lease)
{
    struct version attributes = LOAD_SHARED(lease->attributes);
    int64_t size = (int64_t)LOAD_SHARED(lease->stat[STAT_SIZE_WORD]);
    struct version after_read = {attributes.counter, LOAD_SHARED(lease->size_value)};
    return version_stands(attributes) || version_stands(after_read) ? size : NOT_LEASED;
}

/* This changes the access time, and leaves the size as well known as it was. */
static void note_read(struct shared_lease *lease)
{
    uint32_t known_at = LOAD_SHARED(lease->attributes).value;
    STORE_SHARED(lease->read_at, __builtin_ia32_rdtsc());
    if (outdate_attributes(lease) == known_at)
        STORE_SHARED(lease->size_value, known_at + 1);
}

/* The leased bytes from `offset` on: their address, and how many there are in a row. */
static size_t find_bytes(const struct shared_lease *lease, uint64_t offset, char **bytes)
{
    uint64_t index = offset / EXTENT_BYTES;
    uint64_t at = offset % EXTENT_BYTES;
    struct extent_table table = LOAD_SHARED(lease->table);
    const struct extent *extents = arena_block(table.extents);
    struct extent extent = LOAD_SHARED(extents[index & (table.count - 1)]);
    *bytes = (char *)arena_block(extent.bytes) + at;
    return extent.index == index && extent.len > at ? extent.len - at : 0;
}

bool extents_hold(const struct shared_lease *lease, uint64_t offset, size_t len)
{
    char *bytes;
    for (size_t done = 0, piece; done < len; done += piece) {
        if (!(piece = find_bytes(lease, offset + done, &bytes)))
            return false;
    }
    return true;
}

static bool read_extents(const struct shared_lease *lease, char *to, size_t len, uint64_t offset)
{
    for (size_t done = 0, piece; done < len; done += piece) {
        char *bytes;
        piece = find_bytes(lease, offset + done, &bytes);
        piece = MIN(piece, len - done);
        if (!piece || !guest_copy(to + done, bytes, piece))
            return false;
    }
    return true;
}

static int64_t read_lent(const struct holding *held, char *buffer, size_t len, int64_t offset)
{
    uint64_t id = LOAD_SHARED(held->lease->backing_id);
    const uint64_t *note = &held->mailbox->fd_notes[id % FD_NOTES];
    uint64_t noted = LOAD_SHARED(*note);
    if (!id || noted >> FD_NOTE_BITS != id)
        return NOT_LEASED;
    long count = HOST(pread64, noted % (1 << FD_NOTE_BITS), buffer, len, offset);
    return count >= 0 && LOAD_SHARED(*note) == noted ? count : NOT_LEASED;
}

/*
 * No counter moves when the user writes a shared file. So what the sentry saw of one serves only
 * straight after the call in which it looked, while the thread cannot have heard of a change.
 */
static bool is_fresh(const struct holding *held)
{
    uint64_t seen_at = LOAD_SHARED(held->lease->seen_at);
    return !(held->rights & LEASE_WHILE_FRESH) ||
           (seen_at > held->thread->called_at && __builtin_ia32_rdtsc() - seen_at < FRESH_TICKS);
}

static int64_t read_at(const struct holding *held, char *buffer, size_t len, int64_t offset)
{
    if (!(held->rights & LEASE_READ) || len > TRANSFER_MAX || !buffer ||
        (uint64_t)offset > INT64_MAX - len)
        return NOT_LEASED;
    int64_t size = known_size(held->lease);
    int64_t count = size == NOT_LEASED ? (int64_t)len : MIN((int64_t)len, MAX(size - offset, 0));
    if (!is_fresh(held) || !extents_hold(held->lease, offset, count))
        count = read_lent(held, buffer, len, offset);
    else if (!read_extents(held->lease, buffer, count, offset))
        return NOT_LEASED;
    if (count >= 0 && (held->rights & LEASE_NOTE_READ) && !held->lease->read_at)
        note_read(held->lease);
    return version_stands(held->terms) ? count : NOT_LEASED;
}

static int64_t leased_read(const struct holding *held, char *buffer, size_t len)
{
    int64_t position = LOAD_SHARED(held->lease->position);
    int64_t count = read_at(held, buffer, len, position);
    return count >= 0 && REPLACE_SHARED(held->lease->position, position, position + count)
               ? count
               : NOT_LEASED;
}

static int64_t leased_seek(const struct holding *held, int64_t offset, int whence)
{
    int64_t position = LOAD_SHARED(held->lease->position);
    int64_t base = whence == SEEK_SET ? 0 : whence == SEEK_CUR ? position : NOT_LEASED;
    if (whence == SEEK_END && is_fresh(held))
        base = known_size(held->lease);
    int64_t target;
    if (!(held->rights & LEASE_SEEK) || position < 0 || base < 0 ||
        __builtin_add_overflow(base, offset, &target) || target < 0)
        return NOT_LEASED;
    return REPLACE_SHARED(held->lease->position, position, target) ? target : NOT_LEASED;
}

static int64_t leased_stat(const struct holding *held, void *to)
{
    struct version attributes = LOAD_SHARED(held->lease->attributes);
    return (held->rights & LEASE_STAT) && is_fresh(held) && version_stands(attributes) &&
                   guest_copy(to, held->lease->stat, STAT_BYTES) && version_stands(attributes)
               ? 0
               : NOT_LEASED;
}

static bool names_the_descriptor(const char *path, int flags)
{
    char first;
    return flags == AT_EMPTY_PATH && path && guest_copy(&first, path, 1) && !first;
}

static int64_t leased_list(const struct holding *held, char *buffer, uint32_t size)
{
    struct shared_lease *lease = held->lease;
    struct version listed = LOAD_SHARED(lease->listing.version);
    int64_t position = LOAD_SHARED(lease->position);
    int64_t end = LOAD_SHARED(lease->listing_end);
    uint32_t len = LOAD_SHARED(lease->listing.len);
    arena_ref records = LOAD_SHARED(lease->listing.records); /* last, since it is cleared first */
    if (!(held->rights & LEASE_LISTING) || position < 0 || !version_stands(listed))
        return NOT_LEASED;
    if (position == end)
        return 0;
    return position == 0 && records && len <= size &&
                   guest_copy(buffer, arena_block(records), len) &&
                   REPLACE_SHARED(lease->position, 0, end)
               ? len
               : NOT_LEASED;
}

int64_t use_file_lease(const struct holding *held, uint32_t nr, const uint64_t a[6])
{
    char *buffer = (char *)a[1];
    switch (nr) {
    case __NR_read:
        return leased_read(held, buffer, a[2]);
    case __NR_pread64:
        return read_at(held, buffer, a[2], (int64_t)a[3]);
    case __NR_lseek:
        return leased_seek(held, (int64_t)a[1], (int)a[2]);
    case __NR_fstat:
        return leased_stat(held, buffer);
    case __NR_newfstatat:
        return names_the_descriptor(buffer, (int)a[3]) ? leased_stat(held, (void *)a[2])
                                                       : NOT_LEASED;
    case __NR_getdents64:
        return leased_list(held, buffer, a[2]);
    case __NR_ioctl:
        return (held->rights & LEASE_NOT_A_TERMINAL) && (uint32_t)a[1] == TCGETS ? -ENOTTY
                                                                                 : NOT_LEASED;
    default:
        return NOT_LEASED;
    }
}
