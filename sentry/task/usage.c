/* CPU time and the other counters of getrusage. They are the host's, added up across exec. */
#include <stdlib.h>

#include "sentry/mm/status.h"
#include "sentry/task/task.h"

/* Past this many readings in one window, a program is using getrusage as a stopwatch. */
#define FRESH_READINGS 16
#define READING_WINDOW (20 * MILLISECOND)

enum cpu_clock {
    TICKS_ALL,
    TICKS_USER,
    PRECISE_ALL
};

/* Below this, the host's ticks say nothing about which share was whose. */
#define TICK_MAX (10 * MILLISECOND)

static nanos read_cpu_clock(const struct mm *mm, enum cpu_clock which)
{
    nanos used = time_on((clockid_t)(~(unsigned)mm->host.pid << 3 | which));
    return MAX(used, 0);
}

/* A vfork child's time counts as its parent's. */
static struct mm *own_mm(const struct process *process)
{
    struct mm *mm = process->mm;
    return mm && mm->host.pid && mm->owner == process->ids.pid ? mm : NULL;
}

nanos process_cpu_time(const struct process *process)
{
    const struct mm *mm = own_mm(process);
    return process->past_usage.user + process->past_usage.system +
           (mm ? read_cpu_clock(mm, PRECISE_ALL) : 0);
}

struct usage process_usage(const struct process *process)
{
    struct usage usage = process->past_usage;
    struct mm *mm = own_mm(process);
    if (!mm)
        return usage;

    /* As Linux does: share out the precise total by the ticks, and let neither share shrink. */
    struct usage *reported = &mm->reported;
    nanos total = read_cpu_clock(mm, PRECISE_ALL);
    if (total > reported->user + reported->system) {
        nanos ticks = total < TICK_MAX ? 0 : read_cpu_clock(mm, TICKS_ALL);
        nanos user =
            ticks ? (nanos)((__int128)total * read_cpu_clock(mm, TICKS_USER) / ticks) : total;
        reported->user = MIN(MAX(user, reported->user), total - reported->system);
        reported->system = total - reported->user;
    }
    usage_add(&usage, reported);
    return usage;
}

/* A process that has only ever had one host thread needs no round trip to the warden. */
static bool has_process_clock(const struct task *t)
{
    const struct list *threads = &t->host->process->threads;
    return own_mm(t->process) && threads->next == threads->prev && !t->host->last_task;
}

nanos task_last_cpu_time(const struct task *t)
{
    nanos seen = LOAD_SHARED(t->host->mailbox->cpu_seen);
    return has_process_clock(t) ? process_cpu_time(t->process) : MAX(t->cpu_time, seen);
}

nanos task_cpu_time(struct task *t)
{
    AUTO_TEXT struct text text = {0};

    if (!has_process_clock(t) && t->host->tid &&
        !mm_read_proc(t->process->mm, t->host, PROC_FILE_SCHEDSTAT, 0, &text)) {
        nanos total = strtoll(text.data, NULL, 10),
              before = LOAD_SHARED(t->host->mailbox->cpu_before);
        t->cpu_time = MAX(t->cpu_time, time_add(total, -MIN(MAX(before, -NEVER), total)));
    }
    return t->cpu_time = task_last_cpu_time(t);
}

void usage_add(struct usage *total, const struct usage *more)
{
    total->user += more->user;
    total->system += more->system;
    total->max_rss_kib = MAX(total->max_rss_kib, more->max_rss_kib);
    total->minor_faults += more->minor_faults;
    total->major_faults += more->major_faults;
    total->voluntary_switches += more->voluntary_switches;
    total->involuntary_switches += more->involuntary_switches;
}

struct rusage usage_to_rusage(const struct usage *usage)
{
    return (struct rusage){.ru_utime = nanos_to_timeval(usage->user),
                           .ru_stime = nanos_to_timeval(usage->system),
                           .ru_maxrss = usage->max_rss_kib,
                           .ru_minflt = usage->minor_faults,
                           .ru_majflt = usage->major_faults,
                           .ru_nvcsw = usage->voluntary_switches,
                           .ru_nivcsw = usage->involuntary_switches};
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
    bool same_window = id == last.id && now < last.window_end;

    if (same_window && last.readings >= FRESH_READINGS)
        return last.counters;
    struct usage counters = mm_counters(process->mm, thread ? thread->host : NULL);
    if (call_check_answers())
        return counters;
    last.id = id;
    last.window_end = same_window ? last.window_end : now + READING_WINDOW;
    last.readings = same_window ? last.readings + 1 : 1;
    return last.counters = counters;
}

struct usage host_usage(const struct process *process, struct task *thread)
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
    usage_add(&usage, &live);
    return usage;
}

struct timeval nanos_to_timeval(nanos time)
{
    return (struct timeval){time / SECOND, time % SECOND / MICROSECOND};
}
