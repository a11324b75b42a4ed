#include "warden/limits/usage.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "arch/layout.h"
#include "base/host/descriptor.h"
#include "base/host/process.h"

#define BLOCK_BYTES   512
#define MAPPING_BYTES 256 /* about what the host kernel keeps for each */

nanos usage_live_cpu_time(struct pids guests)
{
    nanos total = process_cpu_time(guests_sentry());

    for (size_t i = 0; i < guests.count; i++)
        total += process_cpu_time(guests.items[i]);
    return total;
}

/* In KiB, as /proc gives them. */
struct footprint {
    uint64_t private, shared;
};

static void add_process(struct footprint *total, pid_t pid, enum precision precision)
{
    char status[PROC_TEXT_BYTES], rollup[PROC_TEXT_BYTES];
    pid_t tid = read_live_status(pid, status);

    if (tid < 0)
        return;
    total->private += proc_number(status, "VmPTE:");
    if (precision == EXACT && proc_read(rollup, "/proc/%d/task/%d/smaps_rollup", pid, tid)) {
        total->private += proc_number(rollup, "Pss_Anon:") + proc_number(rollup, "SwapPss:");
        total->shared += proc_number(rollup, "Pss_Shmem:");
    } else {
        total->private += proc_number(status, "RssAnon:") + proc_number(status, "VmSwap:");
        total->shared += precision == EXACT ? 0 : proc_number(status, "RssShmem:");
    }
}

static dev_t memfd_device(void)
{
    static struct stat st;

    if (!st.st_ino) {
        AUTO_CLOSE int fd = memfd_holding(NULL, 0);
        fstat(fd, &st);
    }
    return st.st_dev;
}

struct memfd {
    ino_t ino;
    uint64_t bytes;
    pid_t mapper; /* the last process that was found to map it, and how much of it */
    uint64_t mapped;
};

static int compare_memfds(const void *a, const void *b)
{
    const struct memfd *left = a, *right = b;
    return (left->ino > right->ino) - (left->ino < right->ino);
}

/* A standard stream may be a memfd. The number of one that was closed may be any other's. */
static bool is_callers(int fd, ino_t ino)
{
    struct stat own;

    return fd <= STDERR_FILENO && fstat(fd, &own) == 0 && own.st_dev == memfd_device() &&
           own.st_ino == ino;
}

/* The arena and the sentry's other memfds, in order. One may be there more than once. */
static size_t list_memfds(struct text *found)
{
    AUTO_DIR DIR *fds = proc_open_directory(guests_sentry(), "fd");

    for (int fd; (fd = proc_next_number(fds)) >= 0;) {
        char name[16];
        struct stat st;

        snprintf(name, sizeof name, "%d", fd);
        if (fstatat(dirfd(fds), name, &st, AT_STATX_DONT_SYNC) == 0 &&
            st.st_dev == memfd_device() && !is_callers(fd, st.st_ino))
            text_append(found, &(struct memfd){st.st_ino, .bytes = st.st_blocks * BLOCK_BYTES},
                        sizeof(struct memfd));
    }

    size_t count = found->len / sizeof(struct memfd);
    if (count)
        qsort(found->data, count, sizeof(struct memfd), compare_memfds);
    return count;
}

/* Their pages, mapped or not, and whoever touched them. */
static uint64_t memfd_bytes(void)
{
    AUTO_TEXT struct text found = {0};
    size_t count = list_memfds(&found);
    const struct memfd *memfds = (void *)found.data;
    uint64_t total = 0;

    for (size_t i = 0; i < count; i++)
        if (i == 0 || memfds[i].ino != memfds[i - 1].ino)
            total += memfds[i].bytes;
    return total;
}

/* What a mapping may have filled of a memfd: a page keeps its data when it leaves the mapping. */
static uint64_t shared_bytes(const char *line, pid_t pid, struct memfd *memfds, size_t count)
{
    uint64_t start, end;
    unsigned major, minor;
    struct memfd wanted;

    if (!count ||
        sscanf(line, "%lx-%lx %*3cs %*x %x:%x %lu", &start, &end, &major, &minor, &wanted.ino) <
            5 ||
        makedev(major, minor) != memfd_device() || start - ARENA_BASE < ARENA_BYTES)
        return 0;
    struct memfd *memfd = bsearch(&wanted, memfds, count, sizeof *memfds, compare_memfds);
    if (!memfd)
        return 0;
    uint64_t before = memfd->mapper == pid ? memfd->mapped : 0;
    memfd->mapper = pid;
    memfd->mapped = MIN(before + (end - start), memfd->bytes);
    return memfd->mapped - before;
}

/* What the host keeps for a process's mappings, and what they may have filled of these memfds. */
static uint64_t size_of_mappings(pid_t pid, struct memfd *memfds, size_t count)
{
    char text[PROC_TEXT_BYTES];
    pid_t tid = read_live_status(pid, text);
    AUTO_BYTES char *line = NULL;
    uint64_t total = 0;

    snprintf(text, sizeof text, "/proc/%d/task/%d/maps", pid, tid);
    AUTO_STREAM FILE *maps = fopen(text, "re");
    for (size_t room = 0; maps && getline(&line, &room, maps) > 0;)
        total += MAPPING_BYTES + shared_bytes(line, pid, memfds, count);
    return total;
}

/* Counting is slow. Until the next count, they have grown no more than the host's slab has. */
static uint64_t mapping_bytes(struct pids guests, enum precision precision)
{
    static uint64_t counted, slab_low = UINT64_MAX;
    char meminfo[PROC_TEXT_BYTES];

    proc_read(meminfo, "/proc/meminfo");
    uint64_t slab = proc_number(meminfo, "SUnreclaim:") * KIB;
    if (precision == EXACT || slab_low == UINT64_MAX) {
        slab_low = slab;
        counted = 0;
        for (size_t i = 0; i < guests.count; i++)
            counted += size_of_mappings(guests.items[i], NULL, 0);
    }
    slab_low = MIN(slab_low, slab);
    return counted + slab - slab_low;
}

uint64_t usage_memory(struct pids guests, enum precision precision)
{
    struct footprint total = {0};

    add_process(&total, guests_sentry(), precision);
    for (size_t i = 0; i < guests.count; i++)
        add_process(&total, guests.items[i], precision);

    /* What is mapped is the larger if a guest holds on to a memfd that the sentry has closed. */
    uint64_t files = memfd_bytes();
    return total.private * KIB + MAX(files, total.shared * KIB) + mapping_bytes(guests, precision);
}

uint64_t usage_sentry_memory(void)
{
    struct footprint own = {0};

    add_process(&own, guests_sentry(), BOUND);
    return own.private * KIB + memfd_bytes();
}

void usage_each_size(struct pids guests, void (*visit)(void *context, pid_t pid, uint64_t bytes),
                     void *context)
{
    AUTO_TEXT struct text memfds = {0};
    size_t count = list_memfds(&memfds);

    for (const pid_t *pid = guests.items; pid < guests.items + guests.count; pid++) {
        struct footprint own = {0};
        add_process(&own, *pid, BOUND);
        if (own.private)
            visit(context, *pid,
                  own.private * KIB + size_of_mappings(*pid, (void *)memfds.data, count));
    }
}
