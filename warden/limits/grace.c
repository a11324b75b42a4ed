/*
 * A sentry pays in full for time that it sleeps, a quarter for time that it computes, and a
 * hundredth for time in which it waits for a processor or a disk. It always pays something, so
 * every wait ends. Time is counted in ticks of the warden's loop, so a busy warden costs it
 * nothing. All of this is the host kernel's evidence.
 */
#include "warden/limits/grace.h"

#include <string.h>

#include "base/host/procfs.h"
#include "warden/confine/guests.h"
#include "warden/limits/usage.h"

#define TICK             (50 * MILLISECOND)
#define WORK_DISCOUNT    4
#define WAITING_DISCOUNT 100

static bool sentry_sleeps(void)
{
    pid_t sentry = guests_sentry();
    AUTO_DIR DIR *threads = proc_open_directory(sentry, "task");
    char stat[PROC_TEXT_BYTES];

    for (pid_t tid; (tid = proc_next_number(threads)) > 0;) {
        proc_read(stat, "/proc/%d/task/%d/stat", sentry, tid);

        const char *name_end = strrchr(stat, ')');

        if (name_end && name_end[1] && name_end[2] && strchr("RDTt", name_end[2]))
            return false;
    }
    return true;
}

static void go_on(struct grace *grace)
{
    guests_wake_sentry();
    timer_arm(&grace->timer, time_now() + TICK);
}

static void charge(struct timer *timer)
{
    struct grace *grace = container_of(timer, struct grace, timer);
    nanos cpu_time = usage_live_cpu_time((struct pids){0});
    nanos work = MIN(MAX(cpu_time - grace->cpu_time, 0), TICK);

    grace->cpu_time = cpu_time;
    grace->charged = sentry_sleeps() ? TICK : MAX(work / WORK_DISCOUNT, TICK / WAITING_DISCOUNT);
    grace->left -= grace->charged;
    grace->review(grace);
    if (grace->left > 0)
        go_on(grace);
    else
        grace->run_out();
}

void grace_start(struct grace *grace)
{
    grace->timer.fire = charge;
    grace->cpu_time = usage_live_cpu_time((struct pids){0});
    go_on(grace);
}
