#include "cmd/plan/plan.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "abi/warden/oom.h"
#include "base/host/message.h"
#include "cmd/address.h"
#include "cmd/output.h"
#include "cmd/plan/process/environment.h"
#include "cmd/plan/process/user.h"
#include "cmd/plan/tools/tools.h"
#include "cmd/plan/view/images.h"
#include "cmd/review.h"
#include "warden/changes/changes.h"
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

int reserve_fds(bool closed_stdio[3])
{
    for (int fd = 0; fd < SENTRY_FD_FIRST_FREE; fd++) {
        bool closed = fcntl(fd, F_GETFD) < 0;
        if (fd < 3)
            closed_stdio[fd] = closed;
        if (closed && open("/dev/null", O_RDWR | (fd < 3 ? 0 : O_CLOEXEC)) < 0)
            return complain_errno(-errno, "cannot open descriptor %d", fd);
    }
    return 0;
}

/* An image or -e may set HOME, and that is where programs will look for --home. */
static int follow_home_variable(struct plan *plan)
{
    const char *home = plan->options->home ? environment_get(&plan->env, "HOME") : NULL;

    if (home && (home[0] != '/' || !home[1]))
        return complain(-EINVAL, "--home cannot be mounted at HOME, which is '%s'", home);
    plan->user.home = home ?: plan->user.home;
    return 0;
}

static int plan_make(struct plan *plan, const struct options *given)
{
    struct options *options = memcpy(word_alloc(sizeof *given), given, sizeof *given);
    struct tools tools;

    plan->options = options;
    plan->advise = plan_advise;
    plan->hostname = options->hostname ?: "cordon";

    int error = check_hostname(plan->hostname);
    error = error ?: limits_choose(&plan->limits, options);
    error = error ?: plan_spill(plan);
    error = error ?: images_open(options, plan);
    error = error ?: user_choose(&plan->user, options);
    error = error ?: plan_secrets(plan, options);
    error = error ?: environment_build(&plan->env, options, &plan->user, plan->hostname);
    if (!error)
        secrets_give_placeholders(&plan->env);
    error = error ?: follow_home_variable(plan);
    error = error ?: view_build(&plan->view, options, &plan->user);
    error = error ?: tools_add(&tools, &plan->view, options, &plan->user);

    bool path_is_ours = !error && environment_offer(&plan->env, tools.variables);

    plan->search_path = environment_get(&plan->env, "PATH") ?: DEFAULT_PATH;
    plan->view.program = error ? "" : options->command[0] ?: "";
    /* An image may choose the command, and so must never have one shared for it. */
    if (error || !options->command[0] || options->image)
        return error;
    return view_add_program(&plan->view, options->command[0],
                            path_is_ours ? plan->search_path : NULL, options->host_tools);
}

/* It is settled now, so that nothing which the guest does can lead the layer elsewhere. */
static int open_layer(struct plan *plan)
{
    const char *path = plan->options->save_changes;
    struct stat st;
    int fd;

    plan->layer_directory = plan->layer_stream = -1;
    if (!path)
        return 0;
    if (output_is_stream(path) || (lstat(path, &st) == 0 && S_ISDIR(st.st_mode)))
        fd = plan->layer_stream = output_open(path, O_WRONLY, 0);
    else if ((fd = plan->layer_directory = output_open_parent(path, O_PATH)) >= 0 &&
             faccessat(fd, ".", W_OK, AT_EACCESS))
        fd = -errno;
    return fd < 0 ? complain_errno(fd, "--save-changes %s", path) : 0;
}

/* A sandbox that has no program has no use for the caller's. */
static int choose_stdio(struct plan *plan)
{
    for (int fd = 0; fd < 3; fd++) {
        plan->stdio[fd] = plan->options->command[0] ? fd : open("/dev/null", O_RDWR | O_CLOEXEC);
        if (plan->stdio[fd] < 0)
            return complain_errno(-errno, "cannot open /dev/null");
    }
    return 0;
}

int plan_complete(struct plan *plan)
{
    int error = choose_stdio(plan) ?: plan_network(plan) ?: plan_proxy(plan) ?: plan_ssh_agent(plan) ?: plan_trust(plan) ?: open_layer(plan);

    plan_describe_launch(plan);
    plan_describe_shares(plan);
    if (plan->launch.failed || plan->commit_setup.failed || plan->net_setup.failed)
        return complain_errno(-ENOMEM, "cannot describe the sandbox");
    return error ?: options_live(plan->options) ? address_listen(plan) : 0;
}

void plan_and_run(const struct options *options)
{
    static struct plan plan;

    messaging.quiet = options->quiet;
    changes_reviewer = options->review ? review_changes : NULL;
    output_mind_shares(options);
    sandbox_prepare(options);
    if (reserve_fds(plan.closed_stdio) || plan_open_records(options) || plan_make(&plan, options) ||
        plan_complete(&plan))
        sandbox_abort(NULL);
    sandbox_run(&plan);
}
