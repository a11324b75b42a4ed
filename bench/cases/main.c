/*
 * The program that `cordon bench` runs in each sandbox. Timing from inside leaves start-up out.
 * Each measurement is a line of "NAME  NANOSECONDS ns  OPERATIONS ops".
 */
#include <fnmatch.h>
#include <getopt.h>
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "bench/cases/cases.h"
#include "bench/common/scratch.h"

static const char usage[] =
    "usage: cordon-bench-cases [OPTIONS] [CASE...]   time cases; a CASE may be a glob\n"
    "       cordon-bench-cases --job PROGRAM [ARG...]  time one run of a program\n"
    "       cordon-bench-cases --idle                print a line, then wait for stdin to end\n"
    "  --seconds S    spend this long on each case (default 0.2)\n"
    "  --in DIR       make files under DIR (default /tmp)\n"
    "  --forks N      run each case in N forked workers at once\n"
    "  --programs N   run each case in N spawned programs at once\n"
    "  --blocked N    first block N threads reading a pipe\n"
    "  --peer H:P     the server for download and upload, which do not run without it\n";

struct syscall_case {
    const char *name;
    void (*run)(struct stopwatch *watch);
    bool needs_peer;
};

static const struct syscall_case cases[] = {
#define CASE(function, name, title) {name, case_##function, false},
#include "bench/cases/cases.def"
#undef CASE
    {"mixed", case_mixed, false},
    {"download", case_download, true},
    {"upload", case_upload, true},
};

#define WORKERS_MAX 256

static const char *seconds = "0.2", *scratch_parent = "/tmp";
static int workers = 1, blocked_threads;
static bool spawn_workers;
static int blocking_pipe[2];
static pthread_barrier_t threads_started;

static void report(const char *name, double elapsed, uint64_t timed, uint64_t all)
{
    dprintf(STDOUT_FILENO, "%-14s %14.1f ns %10lu ops\n", name, elapsed * 1e9 / (double)timed, all);
}

static void *block_forever(void *unused)
{
    pthread_barrier_wait(&threads_started);
    REQUIRE(read(blocking_pipe[0], &(char){0}, 1) == 0);
    return NULL;
}

static void block_threads(int count)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 64 * KIB);
    REQUIRE(pipe(blocking_pipe) == 0);
    pthread_barrier_init(&threads_started, NULL, count + 1);
    for (int i = 0; i < count; i++)
        REQUIRE(pthread_create(&(pthread_t){0}, &attributes, block_forever, NULL) == 0);
    pthread_barrier_wait(&threads_started);
}

static void enter_scratch(char directory[SCRATCH_PATH_MAX])
{
    REQUIRE(scratch_make(directory, scratch_parent) && chdir(directory) == 0);
}

/* A process of its own keeps one case's descriptors, masks and mappings from the next. */
static _Noreturn void be_worker(const struct syscall_case *chosen)
{
    if (spawn_workers) {
        execl("/proc/self/exe", "cordon-bench-cases", "--seconds", seconds, "--in", scratch_parent,
              chosen->name, NULL);
        err(EXIT_FAILURE, "cannot execute myself");
    }
    char directory[SCRATCH_PATH_MAX];
    enter_scratch(directory);
    if (blocked_threads > 0)
        block_threads(blocked_threads);
    struct stopwatch watch = {.duration = strtod(seconds, NULL)};
    chosen->run(&watch);
    report(chosen->name, watch.elapsed, watch.timed, watch.all);
    scratch_remove(directory);
    _exit(EXIT_SUCCESS);
}

static void time_case(const struct syscall_case *chosen)
{
    pid_t pids[WORKERS_MAX] = {0};
    for (int i = 0; i < workers; i++) {
        pids[i] = fork();
        REQUIRE(pids[i] >= 0);
        if (pids[i] == 0)
            be_worker(chosen);
    }
    for (int i = 0; i < workers; i++)
        await_success(pids[i]);
}

static void time_matching_cases(const char *pattern)
{
    bool found = false;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        if (fnmatch(pattern, cases[i].name, 0) == 0 && (outside_peer || !cases[i].needs_peer)) {
            time_case(&cases[i]);
            found = true;
        }
    }
    if (!found)
        errx(EXIT_FAILURE, "no case is named %s", pattern);
}

static int time_job(char **command)
{
    char directory[SCRATCH_PATH_MAX];
    enter_scratch(directory);
    pid_t pid;
    double started = seconds_now();
    REQUIRE(posix_spawnp(&pid, command[0], NULL, NULL, command, environ) == 0);
    await_success(pid);
    report("job", seconds_now() - started, 1, 1);
    scratch_remove(directory);
    return EXIT_SUCCESS;
}

static int idle(void)
{
    REQUIRE(write(STDOUT_FILENO, "\n", 1) == 1);
    REQUIRE(poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, -1) == 1);
    return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    static const struct option options[] = {
        {"job", required_argument, NULL, 'j'},
        {"idle", no_argument, NULL, 'i'},
        {"seconds", required_argument, NULL, 's'},
        {"forks", required_argument, NULL, 'f'},
        {"programs", required_argument, NULL, 'p'},
        {"blocked", required_argument, NULL, 'b'},
        {"in", required_argument, NULL, 'd'},
        {"peer", required_argument, NULL, 'o'},
        {0},
    };
    for (int option; (option = getopt_long(argc, argv, "+", options, NULL)) != -1;) {
        switch (option) {
        case 'j':
            argv[optind - 1] = optarg;
            return time_job(argv + optind - 1);
        case 'i':
            return idle();
        case 's':
            seconds = optarg;
            break;
        case 'd':
            scratch_parent = optarg;
            break;
        case 'o':
            outside_peer = optarg;
            break;
        case 'f':
        case 'p':
            spawn_workers = option == 'p';
            workers = atoi(optarg);
            break;
        case 'b':
            blocked_threads = atoi(optarg);
            break;
        default:
            fputs(usage, stderr);
            return EXIT_FAILURE;
        }
    }
    if (workers < 1 || workers > WORKERS_MAX)
        errx(EXIT_FAILURE, "the number of workers must be from 1 to %d", WORKERS_MAX);
    if (optind == argc)
        time_matching_cases("*");
    for (int i = optind; i < argc; i++)
        time_matching_cases(argv[i]);
    return EXIT_SUCCESS;
}
