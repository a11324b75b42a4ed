#include "base/host/process.h"

#include <errno.h>
#include <linux/capability.h>
#include <sched.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define STAT_CHILDREN_USER_TIME 16 /* the field's number in proc(5); system time is next */

int raise_limit(int resource)
{
    struct rlimit limit;

    if (getrlimit(resource, &limit))
        return -errno;
    limit.rlim_cur = limit.rlim_max;
    return setrlimit(resource, &limit) ? -errno : 0;
}

uint32_t own_capabilities(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct own[2];

    return syscall(SYS_capget, &header, own) ? 0 : own[0].effective;
}

void ask_for_prompt_wake_ups(void)
{
    /* struct sched_attr, whose header clashes with glibc's. */
    struct {
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t runtime, deadline, period;
    } attr;

    if (syscall(SYS_sched_getattr, 0, &attr, sizeof attr, 0) == 0 && attr.policy == SCHED_OTHER) {
        attr.runtime = 100 * MICROSECOND;
        syscall(SYS_sched_setattr, 0, &attr, 0);
    }
}

nanos process_cpu_time(pid_t pid)
{
    clockid_t clock;
    struct timespec time;

    if (clock_getcpuclockid(pid, &clock) || clock_gettime(clock, &time))
        return 0;
    return timespec_to_nanos(time);
}

nanos process_reaped_cpu_time(pid_t pid)
{
    char stat[PROC_TEXT_BYTES];

    proc_read(stat, "/proc/%d/stat", pid);
    nanos ticks = proc_stat_field(stat, STAT_CHILDREN_USER_TIME) +
                  proc_stat_field(stat, STAT_CHILDREN_USER_TIME + 1);
    return ticks * (SECOND / sysconf(_SC_CLK_TCK));
}

pid_t read_live_status(pid_t pid, char status[PROC_TEXT_BYTES])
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
