/* CPU time and the other counters of getrusage. They are the host's, added up across exec. */
#include <stdlib.h>

#include "abi/warden/client.h"
#include "sentry/platform/host.h"
#include "sentry/time/clock.h"

enum cpu_clock {
    TICKS_ALL,
    TICKS_USER,
    PRECISE_ALL
};

/* Below this, the host's ticks say nothing about which share was whose. */
#define TICK_MAX (10 * MILLISECOND)

static nanos read_cpu_clock(const struct space *space, enum cpu_clock which)
{
    struct timespec ts;
    clockid_t clock = (clockid_t)(~(unsigned)space->pid << 3 | which);
    return clock_gettime(clock, &ts) < 0 ? 0 : timespec_to_nanos(ts);
}

/* A vfork child's time counts as its parent's. */
static struct space *own_space(const struct process *process)
{
    struct space *space = process->space;
    return space && space->pid && space->owner == process->ids.pid ? space : NULL;
}

nanos process_cpu_time(const struct process *process)
{
    const struct space *space = own_space(process);
    return process->past_usage.user + process->past_usage.system +
           (space ? read_cpu_clock(space, PRECISE_ALL) : 0);
}

struct usage process_usage(const struct process *process)
{
    struct usage usage = process->past_usage;
    struct space *space = own_space(process);
    if (!space)
        return usage;

    /* As Linux does: share out the precise total by the ticks, and let neither share shrink. */
    struct usage *reported = &space->reported;
    nanos total = read_cpu_clock(space, PRECISE_ALL);
    if (total > reported->user + reported->system) {
        nanos ticks = total < TICK_MAX ? 0 : read_cpu_clock(space, TICKS_ALL);
        nanos user =
            ticks ? (nanos)((__int128)total * read_cpu_clock(space, TICKS_USER) / ticks) : total;
        reported->user = MIN(MAX(user, reported->user), total - reported->system);
        reported->system = total - reported->user;
    }
    usage_add(&usage, reported);
    return usage;
}

nanos task_cpu_time(const struct task *t)
{
    const struct host_thread *host = t->host;
    /* A process that has only ever had one host thread needs no round trip to the warden. */
    if (own_space(t->process) && host->space->threads.next == host->space->threads.prev &&
        !host->last_task)
        return process_cpu_time(t->process);

    AUTO_TEXT struct text text = {0};
    if (!host->tid || warden_read_proc(host->space->pid, host->tid, PROC_FILE_SCHEDSTAT, &text) ||
        !text.data)
        return 0;
    nanos total = strtoll(text.data, NULL, 10), before = LOAD_SHARED(host->mailbox->cpu_before);
    return time_add(total, -MIN(MAX(before, -NEVER), total));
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

void usage_to_rusage(const struct usage *usage, struct rusage *out)
{
    *out = (struct rusage){.ru_utime = nanos_to_timeval(usage->user),
                           .ru_stime = nanos_to_timeval(usage->system),
                           .ru_maxrss = usage->max_rss_kib,
                           .ru_minflt = usage->minor_faults,
                           .ru_majflt = usage->major_faults,
                           .ru_nvcsw = usage->voluntary_switches,
                           .ru_nivcsw = usage->involuntary_switches};
}
