/* Answering a call under the lease of its descriptor. See abi/guest/lease.h. */
#include <asm/ioctls.h>
#include <asm/poll.h>
#include <linux/fcntl.h>
#include <linux/fs.h>

#include "loader/stub/lease.h"

#define FRESH_TICKS 500000

bool lease_hold(struct holding *held, unsigned fd)
{
    OR_SHARED(held->mailbox->leased_calls, 1);
    arena_ref ref = LOAD_SHARED(held->mailbox->fds->leases[fd]);
    if (!ref || ref == LEASE_CLOSED)
        return false;
    held->lease = arena_block(ref);
    held->terms = LOAD_SHARED(held->lease->terms);
    held->rights = LOAD_SHARED(held->lease->rights);
    return version_stands(held->terms);
}

void lease_let_go(const struct holding *held)
{
    STORE_SHARED(held->mailbox->leased_calls, (held->mailbox->leased_calls | 1) + 1);
}

/* The file's size, or UNANSWERED. */
static int64_t known_size(const struct shared_lease *lease)
{
    struct version attributes = LOAD_SHARED(lease->attributes);
    int64_t size = (int64_t)LOAD_SHARED(lease->stat[STAT_SIZE_WORD]);
    return version_stands(attributes) ? size : UNANSWERED;
}

bool read_extents(const struct shared_lease *lease, char *to, size_t len, uint64_t offset)
{
    for (size_t done = 0, piece; done < len; done += piece) {
        uint64_t index = (offset + done) / EXTENT_BYTES, at = (offset + done) % EXTENT_BYTES;
        struct extent extent = LOAD_SHARED(lease->extents[index % EXTENT_COUNT]);
        if (extent.index != index || extent.len <= at)
            return false;
        piece = MIN(extent.len - at, len - done);
        if (to && !guest_copy(to + done, (char *)arena_block(extent.bytes) + at, piece))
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
        return UNANSWERED;
    long count = HOST(pread64, noted % (1 << FD_NOTE_BITS), buffer, len, offset);
    return count >= 0 && LOAD_SHARED(*note) == noted ? count : UNANSWERED;
}

/*
 * No counter moves when the user writes a shared file. So what the sentry saw of one serves only
 * straight after the call in which it looked, while the thread cannot have heard of a change.
 */
static bool is_fresh(const struct holding *held)
{
    uint64_t seen_at = LOAD_SHARED(held->lease->seen_at);
    return !(held->rights & LEASE_WHILE_FRESH) ||
           (seen_at > held->thread->called_at && cpu_ticks() - seen_at < FRESH_TICKS);
}

static int64_t read_at(const struct holding *held, char *buffer, size_t len, int64_t offset)
{
    if (!(held->rights & LEASE_READ) || len > TRANSFER_MAX || !buffer ||
        (uint64_t)offset > INT64_MAX - len)
        return UNANSWERED;
    int64_t size = known_size(held->lease);
    int64_t count = size == UNANSWERED ? (int64_t)len : MIN((int64_t)len, MAX(size - offset, 0));
    if (!is_fresh(held) || !read_extents(held->lease, buffer, count, offset))
        count = read_lent(held, buffer, len, offset);
    return version_stands(held->terms) ? count : UNANSWERED;
}

static int64_t leased_read(const struct holding *held, char *buffer, size_t len)
{
    int64_t position = LOAD_SHARED(held->lease->position);
    int64_t count = read_at(held, buffer, len, position);
    return count >= 0 && REPLACE_SHARED(held->lease->position, position, position + count)
               ? count
               : UNANSWERED;
}

static int64_t leased_seek(const struct holding *held, int64_t offset, int whence)
{
    int64_t position = LOAD_SHARED(held->lease->position);
    int64_t base = whence == SEEK_SET ? 0 : whence == SEEK_CUR ? position : UNANSWERED;
    if (whence == SEEK_END && is_fresh(held))
        base = known_size(held->lease);
    int64_t target;
    if (!(held->rights & LEASE_SEEK) || position < 0 || base < 0 ||
        __builtin_add_overflow(base, offset, &target) || target < 0)
        return UNANSWERED;
    return REPLACE_SHARED(held->lease->position, position, target) ? target : UNANSWERED;
}

static int64_t leased_stat(const struct holding *held, void *to)
{
    struct version attributes = LOAD_SHARED(held->lease->attributes);
    return is_fresh(held) && version_stands(attributes) &&
                   guest_copy(to, held->lease->stat, STAT_BYTES) && version_stands(attributes)
               ? 0
               : UNANSWERED;
}

static bool names_the_descriptor(const char *path, int flags)
{
    char first;
    return flags == AT_EMPTY_PATH && path && guest_copy(&first, path, 1) && !first;
}

static bool is_listed(const struct holding *held)
{
    return (held->rights & LEASE_LISTED) && LOAD_SHARED(held->lease->position) >= 0 &&
           version_stands(LOAD_SHARED(held->lease->attributes));
}

static int64_t use_lease(struct holding *held, uint32_t nr, const uint64_t a[6])
{
    char *buffer = (char *)a[1];
    bool rings = held->rights & LEASE_RINGS;
    switch (nr) {
    case __NR_recvfrom:
    case __NR_sendto:
        return held->rights & LEASE_SOCKET ? use_ring_lease(held, nr, a) : UNANSWERED;
    case __NR_read:
        return rings ? use_ring_lease(held, nr, a) : leased_read(held, buffer, a[2]);
    case __NR_write:
    case __NR_pwrite64:
        return rings && nr == __NR_write ? use_ring_lease(held, nr, a) : journal_write(held, nr, a);
    case __NR_close:
        return journal_close(held, a[0]);
    case __NR_pread64:
        return read_at(held, buffer, a[2], (int64_t)a[3]);
    case __NR_lseek:
        return leased_seek(held, (int64_t)a[1], (int)a[2]);
    case __NR_fstat:
        return leased_stat(held, buffer);
    case __NR_newfstatat:
        return names_the_descriptor(buffer, (int)a[3]) ? leased_stat(held, (void *)a[2])
                                                       : UNANSWERED;
    case __NR_getdents64:
        return is_listed(held) ? 0 : UNANSWERED;
    case __NR_ioctl:
        return (uint32_t)a[1] == TCGETS ? -ENOTTY : UNANSWERED;
    default:
        return UNANSWERED;
    }
}

static bool may_have_lease(const struct mailbox *mailbox, unsigned fd)
{
    return mailbox->fds && fd < LEASED_FDS && mailbox->fds->leases[fd];
}

int64_t answer_from_lease(struct thread *thread, uint32_t nr, const uint64_t args[6])
{
    struct holding held = {.thread = thread, .mailbox = thread->mailbox};
    unsigned fd = args[0];
    if (!may_have_lease(held.mailbox, fd))
        return UNANSWERED;
    int64_t result = lease_hold(&held, fd) ? use_lease(&held, nr, args) : UNANSWERED;
    lease_let_go(&held);
    return result;
}

/* A socket's ring is lent only while it has no error, no urgent byte and no end to report. */
int64_t answer_poll(struct thread *thread, const uint64_t args[6])
{
    const short readable = POLLIN | POLLRDNORM;
    struct holding held = {.thread = thread, .mailbox = thread->mailbox};
    struct pollfd entry, *given = (struct pollfd *)args[0];
    if ((unsigned)args[1] != 1 || !guest_copy(&entry, given, sizeof entry) ||
        (entry.events & ~(readable | POLLPRI | POLLRDBAND)) ||
        !(entry.revents = (short)(entry.events & readable)) ||
        !may_have_lease(held.mailbox, entry.fd))
        return UNANSWERED;
    bool is_ready =
        lease_hold(&held, entry.fd) && (held.rights & LEASE_SOCKET) && ring_has_bytes(&held);
    lease_let_go(&held);
    return is_ready && guest_copy(&given->revents, &entry.revents, sizeof entry.revents)
               ? 1
               : UNANSWERED;
}
