#include "cmd/plan/plan.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/sysinfo.h>

#include "abi/warden/oom.h"
#include "base/host/message.h"
#include "cmd/address.h"
#include "cmd/plan/environment.h"
#include "cmd/plan/images.h"
#include "warden/sandbox.h"

#define DEFAULT_THREADS 4096
#define MEMORY_MIN      (6 * MIB) /* as in Docker */
#define CPU_SHARE_MIN   0.01

/* Counts from the processor that the warden is on, so that sandboxes spread out. */
static void keep_cpus(cpu_set_t *cpus, int count)
{
    int first = MAX(sched_getcpu(), 0);

    for (int i = 0; i < CPU_SETSIZE; i++) {
        int cpu = (first + i) % CPU_SETSIZE;
        if (CPU_ISSET(cpu, cpus) && count-- <= 0)
            CPU_CLR(cpu, cpus);
    }
}

int limits_choose(struct limits *chosen, const struct options *options)
{
    struct sysinfo host;

    if (sysinfo(&host) || sched_getaffinity(0, sizeof chosen->cpus, &chosen->cpus))
        return complain_errno(-errno, "cannot learn the host's memory and processors");
    if (options->memory && options->memory < MEMORY_MIN)
        return complain(-EINVAL, "--memory must be at least 6m; a bare number counts bytes");
    if (options->cpus && options->cpus < CPU_SHARE_MIN)
        return complain(-EINVAL, "--cpus must be at least %.2f", CPU_SHARE_MIN);

    chosen->memory = options->memory ?: (uint64_t)host.totalram * host.mem_unit / 2;
    chosen->threads = options->pids_limit ?: DEFAULT_THREADS;
    chosen->oom_score = OOM_SCORE_MAX;
    chosen->timeout = options->timeout;
    chosen->cpu_time = options->cpu_time;
    chosen->track_peak = options->report;
    chosen->fewer_cpus = options->cpus && options->cpus < CPU_COUNT(&chosen->cpus);
    if (chosen->fewer_cpus) {
        int whole = (int)options->cpus;
        chosen->cpu_share = options->cpus > whole ? options->cpus : 0;
        keep_cpus(&chosen->cpus, whole + (options->cpus > whole));
    }
    return 0;
}

static int check_hostname(const char *name)
{
    static const char allowed[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._";

    if (strlen(name) > HOST_NAME_MAX || name[strspn(name, allowed)])
        return complain(-EINVAL, "--hostname takes up to %d letters, digits, dots and dashes",
                        HOST_NAME_MAX);
    return 0;
}

static int plan_make(struct plan *plan, const struct options *given)
{
    struct options *options = memcpy(word_alloc(sizeof *given), given, sizeof *given);

    plan->options = options;
    plan->hostname = options->hostname ?: "cordon";

    int error = check_hostname(plan->hostname);
    error = error ?: limits_choose(&plan->limits, options);
    error = error ?: images_open(options, plan);
    error = error ?: user_choose(&plan->user, options);
    error = error ?: environment_build(&plan->env, options, &plan->user, plan->hostname);
    error = error ?: view_build(&plan->view, options, &plan->user);
    plan->search_path = environment_get(&plan->env, "PATH") ?: DEFAULT_PATH;
    plan->view.program = error ? "" : options->command[0] ?: "";
    /* An image may choose the command, and so must never have one shared for it. */
    if (error || !options->command[0] || options->image)
        return error;
    return view_add_program(&plan->view, options->command[0], plan->search_path);
}

void plan_and_run(const struct options *options)
{
    static struct plan plan;

    sandbox_prepare(options, plan.closed_stdio);
    if (plan_make(&plan, options) || (options_live(plan.options) && address_listen(&plan)))
        sandbox_abort(NULL);
    sandbox_run(&plan);
}
