#include "sentry/task/machine.h"

#include "base/account.h"
#include "sentry/mm/status.h"
#include "sentry/task/limits.h"
#include "vfs/data/spill.h"

#define MEMORY_UNLIMITED (1024 * GIB)
#define LOAD_PERIOD      (5 * SECOND)
#define LOAD_PERIODS_MAX 2000 /* by then even the slowest average has forgotten the past */

/* A measurement stands for this many times as long as it took, which bounds its cost.
 */
#define MEASUREMENT_REST 10

char domain_name[65] = "(none)";

const char *const filesystem_types[] = {"sysfs", "tmpfs", "proc", "devpts", "mqueue", "overlay"};

struct process *process_find_or_init(pid_t pid)
{
    static struct cred root = {.refs = 1};
    static struct process init;

    if (!pid_is_stand_in(pid))
        return process_find(pid);
    if (!init.cred) {
        const struct process *oldest = list_first(&all_processes, struct process, link);
        init = (struct process){.ids = {INIT_PID, INIT_PID, INIT_PID},
                                .cred = &root,
                                .name = "cordon",
                                .started = oldest ? oldest->started : time_now(),
                                .has_execed = true};
        limits_set_defaults(&init);
    }
    return &init;
}

unsigned machine_cpus(void)
{
    return MIN(MAX(settings.cpus, 1), CPUS_MAX);
}

uint64_t machine_threads_max(void)
{
    return MIN(account_limit(ACCOUNT_THREADS), PID_MAX);
}

nanos machine_uptime(void)
{
    return time_on(CLOCK_BOOTTIME);
}

/* Asks about one address space at a time, so that the warden's channel never fills. */
static uint64_t anonymous_bytes(nanos tolerance)
{
    static nanos measured_at, rest;
    static uint64_t total_kib;
    nanos since = call_since();
    uint64_t kib = 0;

    if (measured_at && since - measured_at < MAX(tolerance, rest))
        return total_kib * KIB;
    mm_for_each(mm) {
        if (mm->measured_at < since) {
            uint64_t anon_kib = mm_status(mm, NULL).anon_kib;
            if (call_check_answers())
                return 0;
            mm->anon_kib = anon_kib;
            mm->measured_at = since;
        }
        kib += mm->anon_kib;
    }
    measured_at = time_now();
    rest = MIN((measured_at - since) * MEASUREMENT_REST, SECOND);
    total_kib = kib;
    return kib * KIB;
}

struct memory_use machine_memory(nanos tolerance)
{
    uint64_t limit = account_limit(ACCOUNT_MEMORY);
    struct memory_use use = {.total = page_down(limit == UINT64_MAX ? MEMORY_UNLIMITED : limit)};
    uint64_t charged = MIN(page_up(account_used(ACCOUNT_MEMORY)), use.total);
    uint64_t anonymous = anonymous_bytes(tolerance);

    uint64_t files = account_used(ACCOUNT_DISK);

    use.files = MIN(page_up(files - MIN(spill_used(), files)), charged);
    use.kernel = charged - use.files;
    use.anonymous = MIN(anonymous, use.total - charged);
    use.free = use.total - charged - use.anonymous;
    return use;
}

struct cpu_use machine_cpu_use(void)
{
    static struct cpu_use highest;

    nanos user = 0, system = 0;
    list_for_each(process, &all_processes, struct process, link) {
        struct usage own = process_usage(process);
        user += own.user + process->children_usage.user;
        system += own.system + process->children_usage.system;
    }
    nanos idle = machine_uptime() * machine_cpus() - user - system;

    /* The sums fall when a process ends that nobody waits for. */
    highest.user = MAX(highest.user, user);
    highest.system = MAX(highest.system, system);
    highest.idle = MAX(highest.idle, idle);
    return highest;
}

/* Nothing samples while nobody asks: the periods since the last question share its mean. */
void machine_load(uint64_t load[3])
{
    static const double decay[3] = {0.9200, 0.9835, 0.9945}; /* e^(-period / span) */
    static double average[3];
    static nanos sampled_at, busy_then;

    const struct process *oldest = list_first(&all_processes, struct process, link);
    if (!sampled_at && oldest)
        sampled_at = oldest->started;
    nanos elapsed = time_now() - sampled_at;
    if (elapsed >= LOAD_PERIOD) {
        struct cpu_use use = machine_cpu_use();
        double mean = (double)(use.user + use.system - busy_then) / (double)elapsed;
        for (nanos period = 0; period < MIN(elapsed / LOAD_PERIOD, LOAD_PERIODS_MAX); period++) {
            for (int i = 0; i < 3; i++)
                average[i] = mean + (average[i] - mean) * decay[i];
        }
        sampled_at += elapsed;
        busy_then = use.user + use.system;
    }
    for (int i = 0; i < 3; i++)
        load[i] = (uint64_t)(average[i] * LOAD_ONE);
}
