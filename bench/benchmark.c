#include "bench/benchmark.h"

#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "abi/warden/net.h"
#include "bench/common/outside.h"
#include "bench/common/require.h"
#include "bench/common/scratch.h"

#define IDLE_SANDBOXES 20

extern const char jobs_script[]; /* the text of jobs.sh */

const struct group_info groups[GROUP_COUNT] = {
    [GROUP_SYSCALLS] = {"syscalls", "Syscalls", UNIT_SECONDS, UNIT_SECONDS},
    [GROUP_JOBS] = {"jobs", "Whole jobs", UNIT_SECONDS, UNIT_SECONDS},
    [GROUP_START] = {"start", "Start to exit", UNIT_SECONDS, UNIT_SECONDS},
    [GROUP_IDLE] = {"idle", "An idle sandbox", UNIT_BYTES, UNIT_CORES},
    [GROUP_SCALING] = {"scaling", "Scaling", UNIT_RATIO, UNIT_SECONDS},
    [GROUP_OUTBOUND] = {"outbound", "To the outside", UNIT_SECONDS, UNIT_SECONDS},
};

static bool fail(struct trial *trial, const char *why)
{
    snprintf(trial->outcome.error, sizeof trial->outcome.error, "%s", why);
    return false;
}

static struct command cases_command(const struct trial *trial, enum runner runner)
{
    struct view view = {trial->cases_program, trial->fixture, trial->allow};
    struct command command = runner_prefix(runner, view);
    command_add(&command, trial->cases_program, "--in", runner_scratch(runner));
    return command;
}

/* The sum of the lines that the workers of one run printed. */
struct tally {
    double per_second, operations;
};

static bool add_up(struct trial *trial, const char *lines, struct tally *tally)
{
    double nanoseconds, operations;
    *tally = (struct tally){0};
    for (int len; sscanf(lines, "%*s %lf ns %lf ops%n", &nanoseconds, &operations, &len) == 2;
         lines += len) {
        tally->per_second += 1e9 / nanoseconds;
        tally->operations += operations;
    }
    return tally->per_second > 0 || fail(trial, "printed no measurement");
}

static bool run_case(struct trial *trial, const char *name, const char *option, struct tally *tally)
{
    char seconds[32];
    snprintf(seconds, sizeof seconds, "--seconds=%g", trial->seconds);
    struct command command = cases_command(trial, trial->runner);
    command_add(&command, seconds, option, name);
    return process_run(&command, &trial->outcome) && add_up(trial, trial->outcome.output, tally);
}

/* Takes what an empty run costs out of the CPU time of the run just made. */
static bool sample_from(struct trial *trial, struct tally tally, struct sample *sample)
{
    double cpu = trial->outcome.cpu;
    struct command empty = cases_command(trial, trial->runner);
    command_add(&empty, "--idle");
    if (!process_run(&empty, &trial->outcome))
        return false;
    sample->value = 1 / tally.per_second;
    sample->cpu = MAX(0, cpu - trial->outcome.cpu) / tally.operations;
    return true;
}

static bool measure_case(struct trial *trial, struct sample *sample)
{
    struct tally tally;
    return run_case(trial, trial->benchmark->name, "--forks=1", &tally) &&
           sample_from(trial, tally, sample);
}

/* Leaves only the job's own output in the outcome. */
static bool run_job(struct trial *trial, enum runner runner, struct tally *tally)
{
    struct command command = cases_command(trial, runner);
    command_add(&command, "--job", "/bin/sh", "-c", jobs_script, "jobs.sh", "run",
                trial->benchmark->name, trial->fixture);
    if (!process_run(&command, &trial->outcome))
        return false;
    char *timing = strstr(trial->outcome.output, "\njob ");
    if (!timing)
        return fail(trial, "printed no result");
    *timing = '\0';
    return add_up(trial, timing + 1, tally);
}

static bool measure_job(struct trial *trial, struct sample *sample)
{
    struct tally tally;
    if (!trial->expected_output) {
        if (!run_job(trial, RUNNER_NATIVE, &tally))
            return false;
        trial->expected_output = strdup(trial->outcome.output);
        REQUIRE(trial->expected_output);
    }
    if (!run_job(trial, trial->runner, &tally))
        return false;
    if (strcmp(trial->outcome.output, trial->expected_output) != 0)
        return fail(trial, "its output differs from the native run's");
    return sample_from(trial, tally, sample);
}

static bool time_starts(struct trial *trial, bool empty_cache, struct sample *sample)
{
    struct command command =
        runner_prefix(trial->runner, (struct view){.workspace = trial->fixture});
    command_add(&command, "/bin/true");
    struct sample total = {0};
    int runs = 0;
    for (; total.value < trial->seconds; runs++) {
        if (empty_cache)
            scratch_remove(CACHE_DIRECTORY "/cordon");
        if (!process_run(&command, &trial->outcome))
            return false;
        total.value += trial->outcome.wall;
        total.cpu += trial->outcome.cpu;
    }
    *sample = (struct sample){total.value / runs, total.cpu / runs};
    return true;
}

static bool measure_start(struct trial *trial, struct sample *sample)
{
    return time_starts(trial, false, sample);
}

static bool measure_first_start(struct trial *trial, struct sample *sample)
{
    return time_starts(trial, true, sample);
}

static bool measure_idle(struct trial *trial, struct sample *sample)
{
    struct command command = cases_command(trial, trial->runner);
    command_add(&command, "--idle");
    struct footprint one = {0};
    bool succeeded =
        process_measure_idle(&command, IDLE_SANDBOXES, trial->seconds, &one, &trial->outcome);
    *sample = (struct sample){one.bytes, one.cpu};
    return succeeded;
}

/* The throughput of a case with one option, over that with another. */
static bool compare_throughput(struct trial *trial, const char *name, const char *option,
                               const char *baseline, struct sample *sample)
{
    struct tally with, without;
    if (!run_case(trial, name, option, &with) || !run_case(trial, name, baseline, &without))
        return false;
    *sample = (struct sample){with.per_second / without.per_second, NAN};
    return true;
}

static const char *scaled_case(const struct trial *trial)
{
    return strstr(trial->benchmark->name, "-reading") ? "open-read" : "mixed";
}

static bool measure_programs(struct trial *trial, struct sample *sample)
{
    return compare_throughput(trial, scaled_case(trial), "--programs=2", "--programs=1", sample);
}

static bool measure_forks(struct trial *trial, struct sample *sample)
{
    return compare_throughput(trial, scaled_case(trial), "--forks=2", "--forks=1", sample);
}

static bool measure_blocked(struct trial *trial, struct sample *sample)
{
    return compare_throughput(trial, "mixed", "--blocked=0", "--blocked=1000", sample);
}

static bool measure_outbound(struct trial *trial, struct sample *sample)
{
    enum runner runner = trial->runner;
    struct outside_server server;
    struct tally tally;
    char option[64];

    if (runner == RUNNER_GVISOR || runner == RUNNER_BUBBLEWRAP)
        return fail(trial, "it is run without a network");
    outside_start(&server);
    bool on_host = runner == RUNNER_NATIVE || runner == RUNNER_PROOT;
    snprintf(option, sizeof option, "--peer=%s:%u", on_host ? "127.0.0.1" : HOST_ALIAS,
             server.port);
    trial->allow = option + strlen("--peer=");
    bool succeeded = run_case(trial, trial->benchmark->name, option, &tally);
    trial->allow = NULL;
    outside_stop(&server);
    return succeeded && sample_from(trial, tally, sample);
}

const struct benchmark benchmarks[] = {
#define CASE(function, name, title) {GROUP_SYSCALLS, name, title, measure_case, false},
#include "bench/cases/cases.def"
#undef CASE
    {GROUP_JOBS, "python", "Python imports", measure_job, true},
    {GROUP_JOBS, "node", "node start", measure_job, true},
    {GROUP_JOBS, "make", "make -j2", measure_job, true},
    {GROUP_JOBS, "git", "git add, commit, status", measure_job, true},
    {GROUP_JOBS, "tar", "tar and grep over a tree", measure_job, true},
    {GROUP_JOBS, "shell", "a shell loop of pipelines", measure_job, true},
    {GROUP_JOBS, "sqlite", "SQLite, a commit a row", measure_job, true},
    {GROUP_JOBS, "redis", "Redis on loopback", measure_job, true},
    {GROUP_JOBS, "pip", "pip install", measure_job, true},
    {GROUP_JOBS, "go", "go build", measure_job, true},
    {GROUP_START, "true", "/bin/true", measure_start, false},
    {GROUP_START, "workspace", "sharing 100,000 files", measure_start, true},
    {GROUP_START, "first", "with an empty cache", measure_first_start, false},
    {GROUP_IDLE, "pss", "PSS, with 20 running", measure_idle, false},
    {GROUP_SCALING, "programs-reading", "2 programs, reading", measure_programs, false},
    {GROUP_SCALING, "forks-reading", "2 forks, reading", measure_forks, false},
    {GROUP_SCALING, "programs", "2 programs, also creating", measure_programs, false},
    {GROUP_SCALING, "forks", "2 forks, also creating", measure_forks, false},
    {GROUP_SCALING, "blocked", "cost with 1,000 blocked", measure_blocked, false},
    {GROUP_OUTBOUND, "download", "receive 64 KiB", measure_outbound, false},
    {GROUP_OUTBOUND, "upload", "send 64 KiB", measure_outbound, false},
};

const size_t benchmark_count = ARRAY_SIZE(benchmarks);

bool trial_begin(struct trial *trial)
{
    if (!trial->benchmark->has_fixture)
        return true;
    REQUIRE(mkdir("fixture", 0755) == 0);
    trial->fixture = realpath("fixture", NULL);
    REQUIRE(trial->fixture);
    struct command command = {0};
    command_add(&command, "/bin/sh", "-c", jobs_script, "jobs.sh", "prepare",
                trial->benchmark->name, trial->fixture);
    return process_run(&command, &trial->outcome);
}

void trial_end(struct trial *trial)
{
    if (trial->fixture)
        scratch_remove(trial->fixture);
    free(TAKE(trial->fixture));
    free(TAKE(trial->expected_output));
}
