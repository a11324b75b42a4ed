#include "sentry/platform/host_stats.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "sentry/mm/space.h"
#include "sentry/platform/host.h"

/* Past this many readings in one window, a program is using getrusage as a stopwatch. */
#define FRESH_READINGS 16
#define READING_WINDOW (20 * MILLISECOND)

/* Field numbers, as in proc(5). */
enum {
    STAT_STATE = 3,
    STAT_MINOR_FAULTS = 10,
    STAT_MAJOR_FAULTS = 12,
};

int host_proc_file(const struct process *process, const struct task *thread, enum proc_file file,
                   struct text *out)
{
    pid_t pid = process->space ? space_host_pid(process->space) : 0;
    if (!pid)
        return -ESRCH;
    int error = warden_read_proc(pid, thread ? task_host_tid(thread) : 0, file, out);
    if (!error && !out->data)
        return -ESRCH;
    return error;
}

static uint64_t status_field(const struct text *status, const char *label)
{
    const char *found = strstr(status->data, label);
    return found ? strtoull(found + strlen(label), NULL, 10) : 0;
}

static uint64_t less(uint64_t kib, uint64_t bytes)
{
    return kib - MIN(kib, bytes / KIB);
}

static bool awaits_sentry(const struct task *thread)
{
    return thread && LOAD_SHARED(thread->host->mailbox->awaiting);
}

struct host_status host_status(const struct process *process, const struct task *thread)
{
    /* The host takes a thread that waits for the sentry to be asleep. It may start to meanwhile. */
    bool awaited = awaits_sentry(thread);
    AUTO_TEXT struct text text = {0};
    if (host_proc_file(process, thread, PROC_FILE_STATUS, &text))
        return (struct host_status){.running = true};
    return (struct host_status){
        .running = awaited || awaits_sentry(thread) || !strstr(text.data, "\nState:\tS"),
        .peak_kib = less(status_field(&text, "\nVmPeak:"), OWN_ADDRESS_BYTES),
        .size_kib = less(status_field(&text, "\nVmSize:"), OWN_ADDRESS_BYTES),
        .high_water_kib = status_field(&text, "\nVmHWM:"),
        .anon_kib = status_field(&text, "\nRssAnon:"),
        .file_kib = status_field(&text, "\nRssFile:"),
        .shared_kib = status_field(&text, "\nRssShmem:"),
        .data_kib = less(status_field(&text, "\nVmData:"), OWN_DATA_BYTES),
        .library_kib = status_field(&text, "\nVmLib:"),
        .page_tables_kib = status_field(&text, "\nVmPTE:"),
        .swap_kib = status_field(&text, "\nVmSwap:"),
        .voluntary_switches = status_field(&text, "\nvoluntary_ctxt_switches:"),
        .involuntary_switches = status_field(&text, "\nnonvoluntary_ctxt_switches:"),
    };
}

uint64_t host_resident_kib(const struct host_status *status)
{
    return status->anon_kib + status->file_kib + status->shared_kib;
}

static long stat_field(const struct text *stat, int number)
{
    const char *at = stat->data ? strrchr(stat->data, ')') : NULL;
    for (int field = STAT_STATE; at && field <= number; field++)
        at = strchr(at + 1, ' ');
    return at ? strtol(at, NULL, 10) : 0;
}

static struct usage read_counters(const struct process *process, const struct task *thread)
{
    struct host_status status = host_status(process, thread);
    AUTO_TEXT struct text stat = {0};
    if (host_proc_file(process, thread, PROC_FILE_STAT, &stat))
        return (struct usage){0};
    return (struct usage){
        .max_rss_kib = (long)status.high_water_kib,
        .minor_faults = stat_field(&stat, STAT_MINOR_FAULTS),
        .major_faults = stat_field(&stat, STAT_MAJOR_FAULTS),
        .voluntary_switches = (long)status.voluntary_switches,
        .involuntary_switches = (long)status.involuntary_switches,
    };
}

static struct usage recent_counters(const struct process *process, const struct task *thread)
{
    static struct {
        pid_t id; /* a pid, or minus a tid */
        nanos window_end;
        unsigned readings;
        struct usage counters;
    } last;

    pid_t id = thread ? -thread->tid : process->ids.pid;
    nanos now = time_now();
    if (id != last.id || now >= last.window_end) {
        last.id = id;
        last.window_end = now + READING_WINDOW;
        last.readings = 0;
    }
    if (last.readings++ < FRESH_READINGS)
        last.counters = read_counters(process, thread);
    return last.counters;
}

struct usage host_usage(const struct process *process, const struct task *thread)
{
    struct usage live = recent_counters(process, thread);
    struct usage usage = process_usage(process);
    live.max_rss_kib = MAX(live.max_rss_kib, usage.max_rss_kib);
    if (thread) {
        /* The host splits only a whole process's time finely, so a thread gets the same split. */
        nanos total = task_cpu_time(thread);
        double system_share = (double)usage.system / (double)MAX(usage.user + usage.system, 1);
        live.system = (nanos)((double)total * system_share);
        live.user = total - live.system;
        return live;
    }
    usage.max_rss_kib = live.max_rss_kib;
    usage.minor_faults += live.minor_faults;
    usage.major_faults += live.major_faults;
    usage.voluntary_switches += live.voluntary_switches;
    usage.involuntary_switches += live.involuntary_switches;
    return usage;
}
