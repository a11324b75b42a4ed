#include "vfs/overlay/memfd.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/account.h"
#include "base/heap.h"
#include "vfs/host/host.h"

/* Memfds that nothing maps are given up once all of them number a quarter of the sentry's
 * descriptors, or this. */
#define MEMFDS_KEPT_MAX 1024

struct list memfds_mapped;
static struct list unmapped;
static size_t memfd_count;

/* Carries bytes between a host descriptor and the guest. */
static char bounce[BLOCK_BYTES];

int descriptor_copy_range(int fd, struct blocks *to, off_t start, off_t end)
{
    while (start < end) {
        ssize_t len = pread(fd, bounce, MIN((size_t)(end - start), sizeof bounce), start);

        if (len <= 0)
            return len < 0 ? -errno : 0;

        struct io from = io_local(bounce, len);

        if (blocks_write(to, &from, start, len) != len)
            return -ENOSPC;
        start += len;
    }
    return 0;
}

int descriptor_copy(int fd, struct blocks *to, off_t size)
{
    int error = 0;

    for (off_t end = 0; !error && end < size;) {
        off_t data = size > (off_t)PAGE_BYTES ? lseek(fd, end, SEEK_DATA) : -1,
              start = MAX(data, end);

        if (data < 0 && size > (off_t)PAGE_BYTES && errno == ENXIO)
            break;
        end = data < 0 ? size : lseek(fd, start, SEEK_HOLE);
        end = end > start ? MIN(end, size) : size;
        error = descriptor_copy_range(fd, to, start, end);
    }
    if (error)
        blocks_release(to);
    return error;
}

static int write_fully(int fd, const char *bytes, size_t len, off_t offset)
{
    ssize_t written = pwrite(fd, bytes, len, offset);

    if (written < 0 && errno == EPERM)
        return -EPERM;
    return written == (ssize_t)len ? 0 : -ENOSPC;
}

static void set_charge(struct memfd *memfd, uint64_t bytes)
{
    quota_refund(memfd->quota, memfd->charged);
    quota_overdraw(memfd->quota, bytes);
    memfd->charged = bytes;
    /* Beyond that the warden's count decides, and the sentry needs memory to act on it. */
    bytes = MIN(bytes, memfd->memory_charged + quota_memory_room());
    account_refund(ACCOUNT_MEMORY, memfd->memory_charged);
    account_overdraw(ACCOUNT_MEMORY, bytes);
    memfd->memory_charged = bytes;
}

/* The sentry itself has allocated at most `written` bytes since the last count. */
static void recount(struct memfd *memfd, uint64_t written)
{
    struct stat st;

    if (fstat(memfd->fd, &st) < 0)
        return;

    uint64_t allocated = (uint64_t)st.st_blocks * S_BLKSIZE;

    memfd->faulted |= allocated > MAX(memfd->allocated + written, memfd->reserved);
    memfd->allocated = allocated;
    set_charge(memfd, MAX(allocated, memfd->reserved));
}

uint64_t memfd_holes(const struct memfd *memfd)
{
    return MAX(page_up(memfd->size), memfd->allocated) - memfd->allocated;
}

void memfd_count_faults(struct memfd *memfd)
{
    if (memfd_holes(memfd))
        recount(memfd, 0);
}

bool memfd_may_map(const struct memfd *memfd)
{
    return !memfd_holes(memfd) || !quota_is_overdrawn(memfd->quota);
}

static void report_exposure(const struct memfd *memfd)
{
    if (memfd->mapped && !memfd->quota->off_disk && memfd_holes(memfd))
        quota_hooks.exposed();
}

/*
 * The bytes of the pages that a range touches, and that do not exist. A short range is taken a page
 * at a time, since the host would follow its data far beyond it.
 */
static uint64_t holes_within(const struct memfd *memfd, uint64_t start, uint64_t end)
{
    bool is_short = end - start <= sizeof bounce;
    uint64_t holes = 0;

    for (start = page_down(start), end = page_up(end); start < end;) {
        off_t data = lseek(memfd->fd, (off_t)start, SEEK_DATA);

        holes += MIN((uint64_t)data, end) - start;
        if ((uint64_t)data >= end)
            break;
        start = page_up(is_short ? data + 1 : MAX(lseek(memfd->fd, data, SEEK_HOLE), data + 1));
    }
    return holes;
}

static int write_charged(struct memfd *memfd, const char *bytes, size_t len, off_t offset)
{
    uint64_t most = page_up(offset + len) - page_down(offset);

    if (!memfd_holes(memfd))
        return write_fully(memfd->fd, bytes, len, offset);
    if (!quota_fits(memfd->quota, most)) {
        uint64_t prepaid = memfd->charged - memfd->allocated;

        most = holes_within(memfd, offset, offset + (off_t)len);
        if (most > prepaid && !quota_admits(memfd->quota, most - prepaid))
            return -ENOSPC;
    }

    int error = write_fully(memfd->fd, bytes, len, offset);

    recount(memfd, most);
    return error;
}

long memfd_write(struct memfd *memfd, struct io *from, off_t offset, size_t len)
{
    long done = 0, moved = sizeof bounce;

    for (; (size_t)done < len && moved == sizeof bounce; done += MAX(moved, 0)) {
        moved = io_get(from, bounce, MIN(len - done, sizeof bounce));
        moved = moved < 0 ? moved : write_charged(memfd, bounce, moved, offset + done) ?: moved;
    }
    return done ?: MIN(moved, 0);
}

/* Which holes an earlier reservation was for is not known, but the file's extent bounds them all.
 */
int memfd_reserve(struct memfd *memfd, off_t start, off_t end)
{
    memfd_count_faults(memfd);

    uint64_t extent = page_up(MAX(memfd->size, (uint64_t)end));
    uint64_t wanted = MIN(memfd->charged + holes_within(memfd, start, end), extent);

    if (wanted <= memfd->charged)
        return 0;
    if (!quota_admits(memfd->quota, wanted - memfd->charged))
        return -ENOSPC;
    memfd->reserved = wanted;
    set_charge(memfd, MAX(wanted, memfd->allocated));
    return 0;
}

int memfd_resize(struct memfd *memfd, off_t size)
{
    if (ftruncate(memfd->fd, size) < 0)
        return -errno;
    if ((uint64_t)size <= memfd->size) {
        memfd->reserved = MIN(memfd->reserved, page_up(size));
        recount(memfd, 0);
    }
    memfd->size = size;
    report_exposure(memfd);
    return 0;
}

void memfd_free(struct memfd *memfd)
{
    (void)!ftruncate(memfd->fd, 0);
    set_charge(memfd, 0);
    close(memfd->fd);
    account_refund(ACCOUNT_HOST_FDS, 1);
    list_remove(&memfd->link);
    memfd_count--;
    heap_free(memfd);
}

static int fill(struct memfd *memfd, const struct blocks *blocks, uint64_t size)
{
    int error = ftruncate(memfd->fd, (off_t)size) < 0 ? -errno : 0;

    memfd->size = size;
    for (uint64_t at = 0, end; !error && (at = blocks_next_data(blocks, at)) < size; at = end) {
        const struct block *block = blocks_at(blocks, at);
        uint32_t pages = block->pages >> (at - block->start) / PAGE_BYTES;

        end = at + __builtin_ctz(~pages) * PAGE_BYTES;

        uint64_t stop = MIN(MIN(end, size), block->start + block->used);

        if (stop > at)
            error =
                write_fully(memfd->fd, block->bytes + (at - block->start), stop - at, (off_t)at);
    }
    return error;
}

int memfd_from_blocks(struct blocks *blocks, off_t size, struct memfd **out)
{
    uint64_t held = blocks->page_count * PAGE_BYTES;
    struct memfd *memfd = heap_new(struct memfd);

    if (!memfd)
        return -ENOMEM;
    if (!host_reserve_descriptor()) {
        heap_free(memfd);
        return -ENFILE;
    }
    memfd->fd = memfd_create("file", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    memfd->id = host_new_id();
    memfd->quota = blocks->quota;
    memfd_count++;
    if (account_charge(ACCOUNT_MEMORY, held))
        memfd->memory_charged = held;

    int error = memfd->fd < 0                                               ? -ENFILE
                : memfd->memory_charged < held || fill(memfd, blocks, size) ? -ENOMEM
                                                                            : 0;

    if (error) {
        memfd_free(memfd);
        return error;
    }
    /* The blocks' pages are handed over, so that a mount that is full can still map its files. */
    blocks_release(blocks);
    quota_overdraw(memfd->quota, held);
    memfd->charged = memfd->reserved = held;
    recount(memfd, held);
    *out = memfd;
    return 0;
}

int memfd_punch(struct memfd *memfd, off_t start, off_t end)
{
    if (fallocate(memfd->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, start, end - start) < 0)
        return -errno;
    if (page_down(end) > page_up(start))
        memfd->reserved -= MIN(memfd->reserved, page_down(end) - page_up(start));
    recount(memfd, 0);
    report_exposure(memfd);
    return 0;
}

int memfd_seal(struct memfd *memfd, unsigned seals)
{
    seals &= F_SEAL_WRITE | F_SEAL_FUTURE_WRITE;
    return seals && fcntl(memfd->fd, F_ADD_SEALS, seals) < 0 ? -errno : 0;
}

void memfd_set_mapped(struct memfd *memfd, bool mapped)
{
    if (memfd->mapped && !mapped)
        memfd_count_faults(memfd);
    memfd->mapped = mapped;
    list_remove(&memfd->link);
    list_append(mapped ? &memfds_mapped : &unmapped, &memfd->link);
    report_exposure(memfd);
}

struct memfd *memfd_surplus(void)
{
    struct memfd *oldest = list_first(&unmapped, struct memfd, link);

    if (!oldest || memfd_count < MIN(account_limit(ACCOUNT_HOST_FDS) / 4, MEMFDS_KEPT_MAX))
        return NULL;
    memfd_set_mapped(oldest, false);
    return oldest;
}
