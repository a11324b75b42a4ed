#include "warden/usage.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"
#include "warden/procfs.h"

#define STAT_CHILDREN_USER_TIME 16 /* the field's number in proc(5); system time is next */
#define BLOCK_BYTES             512
#define MAPPING_BYTES           256 /* about what the host kernel keeps for each */

nanos usage_cpu_time_of(pid_t pid)
{
    clockid_t clock;
    struct timespec time;

    if (clock_getcpuclockid(pid, &clock) || clock_gettime(clock, &time))
        return 0;
    return timespec_to_nanos(time);
}

nanos usage_live_cpu_time(struct pids guests)
{
    nanos total = usage_cpu_time_of(guests_sentry());

    for (size_t i = 0; i < guests.count; i++)
        total += usage_cpu_time_of(guests.items[i]);
    return total;
}

nanos usage_reaped_cpu_time(void)
{
    char stat[PROC_TEXT_BYTES];

    proc_read(stat, "/proc/%d/stat", guests_sentry());
    char *at = strrchr(stat, ')');
    for (int field = 2; at && field < STAT_CHILDREN_USER_TIME; field++)
        at = strchr(at + 1, ' ');
    if (!at)
        return 0;

    nanos ticks = strtoll(at, &at, 10);
    ticks += strtoll(at, NULL, 10);
    return ticks * (SECOND / sysconf(_SC_CLK_TCK));
}

/* In KiB, as /proc gives them. */
struct footprint {
    uint64_t private, shared;
};

/* Reads the status of a thread that still has the process's memory: its first may have exited. */
static pid_t read_live_status(pid_t pid, char status[PROC_TEXT_BYTES])
{
    if (!proc_read(status, "/proc/%d/status", pid))
        return -1;
    if (proc_field(status, "VmPTE:"))
        return pid;

    AUTO_DIR DIR *tasks = proc_open_directory(pid, "task");
    for (pid_t tid; (tid = proc_next_number(tasks)) > 0;)
        if (proc_read(status, "/proc/%d/task/%d/status", pid, tid) && proc_field(status, "VmPTE:"))
            return tid;
    return -1;
}

static void add_process(struct footprint *total, pid_t pid, bool exactly)
{
    char status[PROC_TEXT_BYTES], rollup[PROC_TEXT_BYTES];
    pid_t tid = read_live_status(pid, status);

    if (tid < 0)
        return;
    total->private += proc_number(status, "VmPTE:");
    if (exactly && proc_read(rollup, "/proc/%d/task/%d/smaps_rollup", pid, tid)) {
        total->private += proc_number(rollup, "Pss_Anon:") + proc_number(rollup, "SwapPss:");
        total->shared += proc_number(rollup, "Pss_Shmem:");
    } else {
        total->private += proc_number(status, "RssAnon:") + proc_number(status, "VmSwap:");
        total->shared += exactly ? 0 : proc_number(status, "RssShmem:");
    }
}

static dev_t memfd_device(void)
{
    static struct stat st;

    if (!st.st_ino) {
        int fd = memfd_create("probe", MFD_CLOEXEC);
        fstat(fd, &st);
        close(fd);
    }
    return st.st_dev;
}

struct memfd {
    ino_t ino;
    uint64_t bytes;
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

/* The pages in the arena and the sentry's other memfds, mapped or not, and whoever touched them. */
static uint64_t memfd_bytes(void)
{
    AUTO_DIR DIR *fds = proc_open_directory(guests_sentry(), "fd");
    AUTO_TEXT struct text found = {0};
    uint64_t total = 0;

    for (int fd; (fd = proc_next_number(fds)) >= 0;) {
        char name[16];
        struct stat st;

        snprintf(name, sizeof name, "%d", fd);
        if (fstatat(dirfd(fds), name, &st, AT_STATX_DONT_SYNC) == 0 &&
            st.st_dev == memfd_device() && !is_callers(fd, st.st_ino))
            text_append(&found, &(struct memfd){st.st_ino, st.st_blocks * BLOCK_BYTES},
                        sizeof(struct memfd));
    }

    struct memfd *memfds = (void *)found.data;
    size_t count = found.len / sizeof *memfds;
    if (count)
        qsort(memfds, count, sizeof *memfds, compare_memfds);
    for (size_t i = 0; i < count; i++)
        if (i == 0 || memfds[i].ino != memfds[i - 1].ino)
            total += memfds[i].bytes;
    return total;
}

static uint64_t count_mappings(pid_t pid)
{
    char text[PROC_TEXT_BYTES];
    uint64_t count = 0;

    pid_t tid = read_live_status(pid, text);
    snprintf(text, sizeof text, "/proc/%d/task/%d/maps", pid, tid);
    int fd = open(text, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return 0;
    for (ssize_t len; (len = read(fd, text, sizeof text)) > 0;)
        while (len--)
            count += text[len] == '\n';
    close(fd);
    return count;
}

/* Counting is slow. Until the next count, they have grown no more than the host's slab has. */
static uint64_t mapping_bytes(struct pids guests, bool exactly)
{
    static uint64_t counted, slab_low = UINT64_MAX;
    char meminfo[PROC_TEXT_BYTES];

    proc_read(meminfo, "/proc/meminfo");
    uint64_t slab = proc_number(meminfo, "SUnreclaim:") * KIB;
    if (exactly || slab_low == UINT64_MAX) {
        slab_low = slab;
        counted = 0;
        for (size_t i = 0; i < guests.count; i++)
            counted += count_mappings(guests.items[i]) * MAPPING_BYTES;
    }
    slab_low = MIN(slab_low, slab);
    return counted + slab - slab_low;
}

static uint64_t measure(struct pids guests, bool exactly)
{
    struct footprint total = {0};

    add_process(&total, guests_sentry(), exactly);
    for (size_t i = 0; i < guests.count; i++)
        add_process(&total, guests.items[i], exactly);

    /* What is mapped is the larger if a guest holds on to a memfd that the sentry has closed. */
    uint64_t files = memfd_bytes();
    return total.private * KIB + MAX(files, total.shared * KIB) + mapping_bytes(guests, exactly);
}

uint64_t usage_memory_bound(struct pids guests)
{
    return measure(guests, false);
}

uint64_t usage_memory(struct pids guests)
{
    return measure(guests, true);
}
