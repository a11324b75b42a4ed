/* The top of /proc: the files that describe the whole machine. */
#include <errno.h>

#include "base/account.h"
#include "netstack-shim/netstack.h"
#include "sentry/ipc/sysv.h"
#include "sentry/proc/cpu.h"
#include "sentry/proc/entry.h"
#include "sentry/task/machine.h"
#include "vfs/core/lock.h"

static int show_self(const struct proc_view *view, struct text *out)
{
    if (!caller)
        return -ENOENT;
    text_printf(out, "%d", caller->ids->pid);
    return 0;
}

static int show_thread_self(const struct proc_view *view, struct text *out)
{
    if (!caller)
        return -ENOENT;
    text_printf(out, "%d/task/%d", caller->ids->pid, current_task()->tid);
    return 0;
}

static void show_meminfo(struct text *out)
{
    struct memory_use use = machine_memory(0);
    const struct {
        const char *label;
        uint64_t bytes;
    } rows[] = {
        {"MemTotal:", use.total},
        {"MemFree:", use.free},
        {"MemAvailable:", use.free},
        {"Buffers:", 0},
        {"Cached:", use.files},
        {"SwapCached:", 0},
        {"Active:", use.anonymous + use.files},
        {"Inactive:", 0},
        {"Active(anon):", use.anonymous + use.files},
        {"Inactive(anon):", 0},
        {"Active(file):", 0},
        {"Inactive(file):", 0},
        {"Unevictable:", 0},
        {"Mlocked:", 0},
        {"SwapTotal:", 0},
        {"SwapFree:", 0},
        {"Dirty:", 0},
        {"Writeback:", 0},
        {"AnonPages:", use.anonymous},
        {"Mapped:", 0},
        {"Shmem:", use.files},
        {"Slab:", use.kernel},
        {"SReclaimable:", 0},
        {"SUnreclaim:", use.kernel},
        {"CommitLimit:", use.total},
        {"Committed_AS:", use.total - use.free},
    };
    for (size_t i = 0; i < ARRAY_SIZE(rows); i++)
        text_printf(out, "%-16s%8lu kB\n", rows[i].label, rows[i].bytes / KIB);
    text_printf(out, "HugePages_Total:       0\nHugePages_Free:        0\n"
                     "Hugepagesize:       2048 kB\n");
}

static void show_vmstat(struct text *out)
{
    struct memory_use use = machine_memory(0);
    text_printf(out, "nr_free_pages %lu\nnr_anon_pages %lu\nnr_shmem %lu\n", use.free / PAGE_BYTES,
                use.anonymous / PAGE_BYTES, use.files / PAGE_BYTES);
    text_printf(out, "pgpgin 0\npgpgout 0\npswpin 0\npswpout 0\n");
}

/* Those that are in no syscall, and the caller. The sentry cannot see one that waits on a futex. */
static unsigned runnable_processes(void)
{
    unsigned count = 1;
    list_for_each(process, &all_processes, struct process, link) {
        const struct task *first = process_any_task(process);
        count += first && process->state == PROCESS_RUNNING && !first->in_call &&
                 first != current_task();
    }
    return count;
}

static pid_t newest_pid(void)
{
    const struct process *newest = list_last(&all_processes, struct process, link);
    return newest ? newest->ids.pid : 0;
}

static void append_cpu_times(struct cpu_use use, unsigned shares, struct text *out)
{
    nanos unit = CLOCK_TICK * shares;
    text_printf(out, " %ld 0 %ld %ld 0 0 0 0 0 0\n", use.user / unit, use.system / unit,
                use.idle / unit);
}

static void show_stat(struct text *out)
{
    static time_t booted; /* kept, so that rounding cannot make it waver */
    if (!booted)
        booted = (time_real() - machine_uptime()) / SECOND;

    struct cpu_use use = machine_cpu_use();
    text_printf(out, "cpu ");
    append_cpu_times(use, 1, out);
    for (unsigned cpu = 0; cpu < machine_cpus(); cpu++) {
        text_printf(out, "cpu%u", cpu);
        append_cpu_times(use, machine_cpus(), out);
    }
    text_printf(out, "intr 0\nctxt 0\nbtime %ld\nprocesses %d\nprocs_running %u\n", booted,
                newest_pid(), runnable_processes());
    text_printf(out, "procs_blocked 0\nsoftirq 0 0 0 0 0 0 0 0 0 0 0\n");
}

static void show_uptime(struct text *out)
{
    text_printf(out, "%.2f %.2f\n", (double)machine_uptime() / SECOND,
                (double)machine_cpu_use().idle / SECOND);
}

static void show_loadavg(struct text *out)
{
    uint64_t load[3];
    machine_load(load);
    for (size_t i = 0; i < ARRAY_SIZE(load); i++)
        text_printf(out, "%.2f ", (double)load[i] / LOAD_ONE);
    text_printf(out, "%u/%lu %d\n", runnable_processes(), account_used(ACCOUNT_THREADS),
                newest_pid());
}

static void show_filesystems(struct text *out)
{
    for (int i = 0; i < FILESYSTEM_TYPE_COUNT; i++)
        text_printf(out, "nodev\t%s\n", filesystem_types[i]);
}

static bool select_net_file(const struct proc_view *view, int number, struct proc_place *place)
{
    place->number = number;
    return netstack_file_name(number);
}

static void show_net_file(const struct proc_view *view, struct text *out)
{
    netstack_file_show(view->place.number, out);
}

static const struct proc_family net_files = {.select = select_net_file, .name = netstack_file_name};

const struct proc_entry proc_net[] = {
    {"", S_IFREG | 0444, .family = &net_files, .show = show_net_file},
    {0},
};

const struct proc_entry proc_root[] = {
    {"self", S_IFLNK | 0777, .try_show = show_self},
    {"thread-self", S_IFLNK | 0777, .try_show = show_thread_self},
    PROC_LINK("mounts", "self/mounts"),
    PROC_LINK("net", "self/net"),
    PROC_DIR("sys", proc_settings),
    PROC_GLOBAL("cpuinfo", cpu_show_info),
    PROC_GLOBAL("meminfo", show_meminfo),
    PROC_GLOBAL("vmstat", show_vmstat),
    PROC_GLOBAL("stat", show_stat),
    PROC_GLOBAL("locks", locks_show),
    PROC_GLOBAL("uptime", show_uptime),
    PROC_GLOBAL("loadavg", show_loadavg),
    PROC_TEXT("version", KERNEL_TYPE " version " KERNEL_RELEASE " (cordon) " KERNEL_VERSION "\n"),
    PROC_TEXT("cmdline", "\n"),
    PROC_GLOBAL("filesystems", show_filesystems),
    PROC_TEXT("cgroups", "#subsys_name\thierarchy\tnum_cgroups\tenabled\n"),
    PROC_TEXT("swaps", "Filename\t\t\t\tType\t\tSize\t\tUsed\t\tPriority\n"),
    PROC_TEXT("partitions", "major minor  #blocks  name\n\n"),
    PROC_TEXT("devices", "Character devices:\n  1 mem\n  5 /dev/tty\n  5 /dev/ptmx\n136 pts\n\n"
                         "Block devices:\n"),
    PROC_TEXT("diskstats", ""),
    PROC_TEXT("modules", ""),
    PROC_TREE("tty", PROC_TEXT("drivers", "/dev/tty /dev/tty 5 0 system:/dev/tty\n"
                                          "/dev/ptmx /dev/ptmx 5 2 system\n"
                                          "pty_slave /dev/pts 136 0-1048575 pty:slave\n")),
    PROC_TREE("sysvipc", PROC_GLOBAL("shm", shm_show), PROC_GLOBAL("sem", sem_show),
              PROC_GLOBAL("msg", msg_show)),
    {"", S_IFDIR | 0555, .family = &proc_processes, .children = proc_process_entries},
    {0},
};
