#include "vfs/overlay/memfd.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/account.h"
#include "base/heap.h"
#include "vfs/data/copy.h"
#include "vfs/data/spill.h"
#include "vfs/host/host.h"

/* Memfds that nothing maps are given up once all of them number a quarter of the sentry's
 * descriptors, or this. */
#define MEMFDS_KEPT_MAX 1024

/* A file with more holes than this, or than half of the room that is left, is meant to be sparse.
 */
#define BACKED_HOLES_MAX (2 * GIB)

/* Each reservation is a request to the warden, so a larger file takes more at a time. */
#define AHEAD_MIN MIB
#define AHEAD_MAX (32 * MIB)

struct list memfds_mapped;
static struct list unmapped;
static size_t memfd_count;
static uint64_t spillable_bytes;

/* Carries bytes between a host descriptor and the guest. */
static char bounce[4 * BLOCK_BYTES];

static struct spill_file spill_file_of(const struct memfd *memfd)
{
    return (struct spill_file){memfd->fd, memfd->number};
}

/* A full disk may take a part, which has then replaced what was there. -errno if it took none. */
static long write_some(const struct memfd *memfd, const char *bytes, size_t len, off_t offset)
{
    if (memfd->spilled)
        return (long)spill_write(spill_file_of(memfd), bytes, len, offset) ?: -ENOSPC;

    ssize_t written = pwrite(memfd->fd, bytes, len, offset);

    return written > 0 ? written : written < 0 && errno == EPERM ? -EPERM : -ENOSPC;
}

static int write_fully(void *memfd, const char *bytes, size_t len, off_t offset)
{
    return !len || write_some(memfd, bytes, len, offset) == (long)len ? 0 : -ENOSPC;
}

static bool is_spillable(const struct memfd *memfd)
{
    return !memfd->spilled && quota_spills(memfd->quota);
}

/* Holes count, since nothing can stop a mapping from filling them. */
static void weigh(struct memfd *memfd)
{
    spillable_bytes -= memfd->weight;
    memfd->weight =
        is_spillable(memfd) ? MIN(MAX(memfd->size, memfd->charged), spill_memory_share()) : 0;
    spillable_bytes += memfd->weight;
}

static void set_charge(struct memfd *memfd, uint64_t bytes)
{
    quota_refund(memfd->quota, memfd->charged);
    quota_overdraw(memfd->quota, bytes);
    if (memfd->spilled) {
        spill_refund(memfd->charged);
        spill_charge(memfd->charged = bytes);
        return;
    }
    memfd->charged = bytes;
    weigh(memfd);
    /* Beyond that the warden's count decides, and the sentry needs memory to act on it. */
    bytes = MIN(bytes, memfd->memory_charged + quota_memory_room());
    account_refund(ACCOUNT_MEMORY, memfd->memory_charged);
    account_overdraw(ACCOUNT_MEMORY, bytes);
    memfd->memory_charged = bytes;
}

static void set_ahead(struct memfd *memfd, uint64_t end)
{
    spill_refund(memfd->ahead_charged);
    spill_charge(memfd->ahead_charged = end ? end - memfd->size : 0);
    memfd->ahead = end;
}

static uint64_t spilled_room(const struct memfd *memfd)
{
    return MIN(quota_disk_room(memfd->quota), spill_room());
}

static bool admits(const struct memfd *memfd, uint64_t bytes)
{
    if (memfd->spilled)
        return quota_admits_spilled(memfd->quota, bytes);
    if (!quota_fits(memfd->quota, bytes))
        blocks_evict_all();
    return quota_admits(memfd->quota, bytes);
}

/* The sentry itself has allocated at most `written` bytes since the last count. */
static void recount(struct memfd *memfd, uint64_t written)
{
    struct stat st;

    spill_flush();
    if (fstat(memfd->fd, &st) < 0)
        return;

    uint64_t allocated = (uint64_t)st.st_blocks * S_BLKSIZE;

    if (memfd->spilled) /* a disk counts its index of the file too */
        allocated = MIN(allocated, MAX(page_up(memfd->size), memfd->reserved));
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

bool memfd_is_overdrawn(const struct memfd *memfd)
{
    return quota_is_overdrawn(memfd->quota) ||
           (memfd->spilled && spill_used() > spill_settings.room);
}

bool memfd_may_map(const struct memfd *memfd)
{
    return !memfd_holes(memfd) || !memfd_is_overdrawn(memfd);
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

static long write_charged(struct memfd *memfd, const char *bytes, size_t len, off_t offset)
{
    uint64_t most = page_up(offset + len) - page_down(offset);

    if (!memfd_holes(memfd))
        return write_some(memfd, bytes, len, offset);
    if (memfd->spilled ? most > spilled_room(memfd) : !quota_fits(memfd->quota, most)) {
        uint64_t prepaid = memfd->charged - memfd->allocated;

        most = holes_within(memfd, offset, offset + (off_t)len);
        if (most > prepaid && !admits(memfd, most - prepaid))
            return -ENOSPC;
    }

    long written = write_some(memfd, bytes, len, offset);

    recount(memfd, most);
    return written;
}

static int write_fully_charged(void *memfd, const char *bytes, size_t len, off_t offset)
{
    return write_charged(memfd, bytes, len, offset) == (long)len ? 0 : -ENOSPC;
}

/* The common case for a large file: what it adds is known without asking the host. */
bool memfd_is_append(const struct memfd *memfd, off_t offset)
{
    return memfd->spilled && (uint64_t)offset == memfd->size &&
           memfd->charged == page_up(memfd->size) && !memfd_holes(memfd);
}

static long append(struct memfd *memfd, const char *bytes, size_t len, off_t offset)
{
    uint64_t end = offset + len;

    if (page_up(end) - memfd->charged > spill_room())
        memfd_trim(memfd);
    if (!admits(memfd, page_up(end) - memfd->charged))
        return -ENOSPC;

    bool is_certain = end <= memfd->ahead;

    if (!(is_certain && spill_gather(spill_file_of(memfd), bytes, len, offset)) &&
        write_fully(memfd, bytes, len, offset)) {
        (void)!ftruncate(memfd->fd, offset);
        set_ahead(memfd, 0);
        return -ENOSPC;
    }
    memfd->size = end;
    set_charge(memfd, memfd->allocated = page_up(end));
    return (long)len;
}

long memfd_write(struct memfd *memfd, struct io *from, off_t offset, size_t len)
{
    __auto_type write = memfd_is_append(memfd, offset) ? append : write_charged;
    const char *mirrored = io_mirrored(from);
    long done = 0, moved = sizeof bounce;
    size_t start = from->done;

    for (; (size_t)done < len && moved == sizeof bounce; done += MAX(moved, 0)) {
        moved = MIN(len - done, sizeof bounce);
        if (!mirrored)
            moved = io_get(from, bounce, moved);
        if (moved > 0)
            moved = write(memfd, mirrored ? mirrored + done : bounce, moved, offset + done);
    }
    io_seek(from, start + done);
    return done ?: MIN(moved, 0);
}

/* What was reserved and never touched is still a hole to lseek. Nothing may map the file. */
static void unreserve(struct memfd *memfd, off_t at, off_t end)
{
    while ((at = lseek(memfd->fd, at, SEEK_HOLE)) >= 0 && at < MIN(end, (off_t)memfd->size)) {
        off_t data = lseek(memfd->fd, at, SEEK_DATA), stop = data > at ? MIN(data, end) : end;

        if (data < 0 && errno != ENXIO)
            break;
        fallocate(memfd->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, at, stop - at);
        memfd->solid = MIN(memfd->solid, (uint64_t)at);
        at = stop;
    }
    recount(memfd, 0);
}

static int reserve_on_host(struct memfd *memfd, uint64_t start, uint64_t end)
{
    start = MAX(start, memfd->solid);
    if (start >= end || spill_reserve(spill_file_of(memfd), start, end) == 0) {
        memfd->solid = start == memfd->solid ? MAX(start, end) : memfd->solid;
        return 0;
    }
    /* The host keeps what it had done when it failed, and its disk would stay full. */
    (void)!ftruncate(memfd->fd, (off_t)memfd->size);
    memfd->solid = MIN(memfd->solid, memfd->size);
    set_ahead(memfd, 0);
    if (memfd->mapped)
        recount(memfd, end - start);
    else
        unreserve(memfd, (off_t)start, (off_t)page_up(end));
    return -ENOSPC;
}

static int back_holes(struct memfd *memfd)
{
    uint64_t holes = memfd_holes(memfd);

    if (!memfd->takes_stores || holes > MIN(BACKED_HOLES_MAX, spilled_room(memfd) / 2))
        return 0;
    memfd->solid = MAX((off_t)memfd->solid, lseek(memfd->fd, (off_t)memfd->solid, SEEK_HOLE));
    if (reserve_on_host(memfd, 0, memfd->size))
        return -ENOSPC;
    memfd->holes_backed |= holes && memfd->reserved <= memfd->allocated;
    recount(memfd, holes);
    return 0;
}

int memfd_back_holes(struct memfd *memfd)
{
    /* It could not move, and is better refused now than killed by a store. */
    if (is_spillable(memfd) && spill_error() == ENOSPC && memfd_holes(memfd) &&
        !quota_memory_fits(memfd_holes(memfd)))
        return -ENOSPC;
    memfd->takes_stores = memfd->spilled;
    return back_holes(memfd);
}

bool memfd_reserve_ahead(struct memfd *memfd, uint64_t bytes)
{
    uint64_t share = MIN(memfd->charged / 8, spill_room() / 64);
    uint64_t end = memfd->size + MIN(MAX(share, AHEAD_MIN), AHEAD_MAX);

    if (memfd->size + bytes > memfd->ahead && spill_room() >= AHEAD_MIN &&
        spill_reserve(spill_file_of(memfd), MAX(memfd->ahead, page_down(memfd->size)), end) == 0)
        set_ahead(memfd, end);
    return memfd->size + bytes <= memfd->ahead;
}

void memfd_trim(struct memfd *memfd)
{
    if (memfd->ahead && memfd->reserved <= page_up(memfd->size))
        (void)!ftruncate(memfd->fd, (off_t)memfd->size);
    set_ahead(memfd, 0);
}

/* Which holes an earlier reservation was for is not known, but the file's extent bounds them all.
 */
int memfd_reserve(struct memfd *memfd, off_t start, off_t end)
{
    memfd_count_faults(memfd);

    uint64_t extent = page_up(MAX(memfd->size, (uint64_t)end));
    uint64_t wanted = MIN(memfd->charged + holes_within(memfd, start, end), extent);

    memfd->holes_backed = false;
    if (wanted <= memfd->charged)
        return 0;
    if (!admits(memfd, wanted - memfd->charged) ||
        (memfd->spilled && reserve_on_host(memfd, start, end)))
        return -ENOSPC;
    memfd->reserved = wanted;
    set_charge(memfd, MAX(wanted, memfd->allocated));
    return 0;
}

static int set_size(struct memfd *memfd, uint64_t size)
{
    bool shrinks = size <= memfd->size;

    spill_flush();
    if (ftruncate(memfd->fd, (off_t)size) < 0)
        return -errno;
    memfd->size = size;
    if (shrinks) {
        memfd->reserved = MIN(memfd->reserved, page_up(size));
        memfd->solid = MIN(memfd->solid, size);
        set_ahead(memfd, 0);
        recount(memfd, 0);
    }
    weigh(memfd);
    return 0;
}

int memfd_resize(struct memfd *memfd, off_t size, bool is_written)
{
    uint64_t before = memfd->size;
    int error = set_size(memfd, size);

    if (!error && memfd->size > before && !is_written && back_holes(memfd))
        error = set_size(memfd, before) ?: -ENOSPC;
    report_exposure(memfd);
    return error;
}

static void close_host_file(struct memfd *memfd)
{
    if (memfd->spilled) {
        spill_close(spill_file_of(memfd));
    } else {
        (void)!ftruncate(memfd->fd, 0);
        close(memfd->fd);
    }
    memfd->size = 0;
    set_ahead(memfd, 0);
    set_charge(memfd, 0);
}

void memfd_free(struct memfd *memfd)
{
    close_host_file(memfd);
    account_refund(ACCOUNT_HOST_FDS, 1);
    list_remove(&memfd->link);
    memfd_count--;
    heap_free(memfd);
}

/* All holes. */
static int memfd_new(struct quota *quota, off_t size, bool spilled, struct memfd **out)
{
    AUTO_FREE struct memfd *memfd = heap_new(struct memfd);
    struct spill_file file = {.fd = -1};

    if (!memfd)
        return -ENOMEM;
    if (!host_reserve_descriptor())
        return -ENFILE;
    if (!spilled)
        file.fd = memfd_create("file", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (spilled ? spill_open(false, &file) : file.fd < 0) {
        account_refund(ACCOUNT_HOST_FDS, 1);
        return -ENFILE;
    }
    *memfd = (struct memfd){.fd = file.fd,
                            .id = host_new_id(),
                            .size = size,
                            .spilled = spilled,
                            .number = file.number,
                            .quota = quota};
    memfd_count++;
    if (ftruncate(memfd->fd, size) < 0) {
        memfd_free(TAKE(memfd));
        return -ENOMEM;
    }
    *out = TAKE(memfd);
    return 0;
}

/* Pages that are only reserved are written to a spill file too, so that they keep their room. */
static int fill(struct memfd *memfd, const struct blocks *blocks)
{
    int error = 0;

    for (uint64_t at = 0, end; !error && (at = blocks_next_data(blocks, at)) < memfd->size;
         at = end) {
        const struct block *block = blocks_at(blocks, at);
        uint32_t pages = block->pages >> (at - block->start) / PAGE_BYTES;

        end = at + __builtin_ctz(~pages) * PAGE_BYTES;

        uint64_t stop =
            MIN(MIN(end, memfd->size), memfd->spilled ? end : block->start + block->used);
        size_t len = MAX(stop, at) - at;
        struct io to = io_local(bounce, len);

        error = blocks_read(blocks, &to, at, len) != (long)len
                    ? -EIO
                    : write_fully(memfd, bounce, len, (off_t)at);
    }
    return error;
}

int memfd_from_blocks(struct blocks *blocks, off_t size, bool spilled, struct memfd **out)
{
    uint64_t held = blocks->page_count * PAGE_BYTES;
    struct memfd *memfd;
    int error =
        spilled && held > spill_room() ? -ENOSPC : memfd_new(blocks->quota, size, spilled, &memfd);

    if (error)
        return error;
    if (!spilled && account_charge(ACCOUNT_MEMORY, held))
        memfd->memory_charged = held;
    /* A journal may hold writes that have been promised room. */
    if ((spilled ? !memfd_reserve_ahead(memfd, GROWTH_BYTES) : memfd->memory_charged < held) ||
        fill(memfd, blocks)) {
        memfd_free(memfd);
        return -ENOMEM;
    }
    /* The blocks' pages are handed over, so that a mount that is full can still map its files. */
    blocks_release(blocks);
    memfd->reserved = held;
    recount(memfd, held);
    *out = memfd;
    return 0;
}

int memfd_from_descriptor(int fd, off_t size, struct quota *quota, struct memfd **out)
{
    int error = memfd_new(quota, size, true, out);

    if (!error && (error = descriptor_copy_to(fd, size, write_fully_charged, *out)))
        memfd_free(TAKE(*out));
    return error;
}

void memfd_spill(struct memfd *memfd)
{
    struct memfd *moved;

    memfd_count_faults(memfd);
    if (memfd->charged > spill_room() || memfd_new(memfd->quota, (off_t)memfd->size, true, &moved))
        return;
    if (descriptor_copy_to(memfd->fd, (off_t)memfd->size, write_fully, moved) == 0) {
        struct memfd old = *memfd;

        memfd->fd = moved->fd;
        memfd->id = moved->id;
        memfd->number = moved->number;
        memfd->spilled = true;
        memfd->charged = memfd->memory_charged = memfd->weight = 0;
        *moved = old;
        moved->link = (struct list){0};
        recount(memfd, old.charged);
    }
    memfd_free(moved);
}

int memfd_punch(struct memfd *memfd, off_t start, off_t end)
{
    if (fallocate(memfd->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, start, end - start) < 0)
        return -errno;
    memfd->solid = MIN(memfd->solid, page_down(start));
    memfd_trim(memfd);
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
    if (memfd->mapped && !mapped) {
        memfd_count_faults(memfd);
        if (memfd->holes_backed)
            unreserve(memfd, 0, (off_t)page_up(memfd->size));
        memfd->takes_stores = memfd->holes_backed = false;
    }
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

uint64_t memfds_spillable_bytes(void)
{
    return spillable_bytes;
}

struct memfd *memfd_idle_in_memory(void)
{
    list_for_each(memfd, &unmapped, struct memfd, link) {
        if (is_spillable(memfd))
            return memfd;
    }
    return NULL;
}
