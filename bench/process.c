#include "bench/process.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "bench/common/require.h"
#include "bench/common/stopwatch.h"

#define TIME_LIMIT_SECONDS 300
#define DESCENDANTS_MAX    4096

static volatile sig_atomic_t interruption;

void command_extend(struct command *command, const char *const *words)
{
    for (; *words; words++) {
        REQUIRE(command->count + 1 < ARRAY_SIZE(command->argv));
        command->argv[command->count++] = *words;
    }
}

static void note_interruption(int signal)
{
    interruption = signal;
}

void processes_init(void)
{
    REQUIRE(prctl(PR_SET_CHILD_SUBREAPER, 1) == 0);
    struct sigaction action = {.sa_handler = note_interruption};
    sigaction(SIGALRM, &action, NULL);
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
}

/* Calls `visit` with each line, or each word, of every file in /proc/PID that matches. */
static void scan_proc(pid_t pid, const char *pattern, int separator,
                      void (*visit)(const char *text, void *context), void *context)
{
    char path[64];
    glob_t found;
    snprintf(path, sizeof path, "/proc/%d/%s", pid, pattern);
    if (glob(path, GLOB_NOSORT, NULL, &found) != 0)
        return;
    char *text = NULL;
    size_t size = 0;
    for (size_t i = 0; i < found.gl_pathc; i++) {
        FILE *file = fopen(found.gl_pathv[i], "re");
        if (!file)
            continue;
        while (getdelim(&text, &size, separator, file) > 0)
            visit(text, context);
        fclose(file);
    }
    free(text);
    globfree(&found);
}

struct pid_list {
    pid_t pids[DESCENDANTS_MAX];
    size_t count;
};

static void add_pid(const char *word, void *context)
{
    struct pid_list *list = context;
    if (list->count < DESCENDANTS_MAX && atoi(word) > 0)
        list->pids[list->count++] = atoi(word);
}

static void add_children(struct pid_list *list, pid_t parent)
{
    scan_proc(parent, "task/*/children", ' ', add_pid, list);
}

/* Only children are signalled, whose ids cannot be reused; theirs then become ours. */
static void kill_descendants(void)
{
    do {
        struct pid_list children = {0};
        add_children(&children, getpid());
        for (size_t i = 0; i < children.count; i++)
            kill(children.pids[i], SIGKILL);
    } while (waitpid(-1, NULL, __WALL) > 0 || errno == EINTR);
}

static void reap_descendants(struct outcome *outcome)
{
    while (!interruption && waitpid(-1, NULL, __WALL) > 0)
        continue;
    alarm(0);
    if (!interruption)
        return;
    kill_descendants();
    if (interruption != SIGALRM)
        exit(128 + interruption);
    interruption = 0;
    snprintf(outcome->error, sizeof outcome->error, "not done after %d s", TIME_LIMIT_SECONDS);
}

/* A run's stdio. Its stdout is a pipe, because runsc rewinds a file. */
struct channels {
    int input[2], output[2], errors;
};

static struct channels open_channels(struct outcome *outcome)
{
    struct channels channels = {.errors = memfd_create("stderr", MFD_CLOEXEC)};
    REQUIRE(channels.errors >= 0 && pipe2(channels.input, O_CLOEXEC) == 0);
    REQUIRE(pipe2(channels.output, O_CLOEXEC) == 0);
    outcome->output[0] = outcome->error[0] = '\0';
    alarm(TIME_LIMIT_SECONDS);
    return channels;
}

static pid_t start(const struct command *command, const struct channels *channels)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, channels->input[0], STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, channels->output[1], STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, channels->errors, STDERR_FILENO);
    pid_t pid;
    errno = posix_spawnp(&pid, command->argv[0], &actions, NULL, (char **)command->argv, environ);
    if (errno)
        err(EXIT_FAILURE, "%s", command->argv[0]);
    posix_spawn_file_actions_destroy(&actions);
    return pid;
}

/* The first line of stderr, made fit for a terminal and for JSON. */
static void explain_failure(int errors, struct outcome *outcome)
{
    char *text = outcome->error;
    ssize_t len = pread(errors, text, sizeof outcome->error - 1, 0);
    text[MAX(len, 0)] = '\0';
    text[strcspn(text, "\n")] = '\0';
    if (!*text)
        snprintf(text, sizeof outcome->error, "failed without a message");
    for (; *text; text++)
        if (*text < ' ' || *text > '~')
            *text = '?';
}

/* Waits for everything to end. The caller has closed both writing ends. */
static bool finish(const struct channels *channels, bool succeeded, struct outcome *outcome)
{
    reap_descendants(outcome);
    ssize_t len = read(channels->output[0], outcome->output, sizeof outcome->output - 1);
    outcome->output[MAX(len, 0)] = '\0';
    if (!succeeded && !outcome->error[0])
        explain_failure(channels->errors, outcome);
    close(channels->input[0]);
    close(channels->output[0]);
    close(channels->errors);
    return !outcome->error[0];
}

static double cpu_of_reaped(void)
{
    struct rusage usage;
    getrusage(RUSAGE_CHILDREN, &usage);
    return (double)(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) +
           (double)(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1e6;
}

bool process_run(const struct command *command, struct outcome *outcome)
{
    struct channels channels = open_channels(outcome);
    close(channels.input[1]);
    int status = -1;
    double cpu_before = cpu_of_reaped(), started = seconds_now();
    waitpid(start(command, &channels), &status, 0);
    outcome->wall = seconds_now() - started;
    close(channels.output[1]);
    bool succeeded = finish(&channels, status == 0, outcome);
    outcome->cpu = cpu_of_reaped() - cpu_before;
    return succeeded;
}

static void add_pss(const char *line, void *bytes)
{
    if (strncmp(line, "Pss:", 4) == 0)
        *(double *)bytes += strtod(line + 4, NULL) * KIB;
}

static void add_run_time(const char *line, void *seconds)
{
    *(double *)seconds += strtod(line, NULL) / 1e9;
}

/* `cpu` is in seconds so far. False if a process hides its memory from us. */
static bool total_descendants(struct footprint *total)
{
    struct pid_list all = {0};
    add_children(&all, getpid());
    for (size_t i = 0; i < all.count; i++) {
        char path[64];
        snprintf(path, sizeof path, "/proc/%d/smaps_rollup", all.pids[i]);
        int fd = open(path, O_RDONLY | O_CLOEXEC);
        if (fd < 0 && errno == EACCES)
            return false;
        close(fd);
        scan_proc(all.pids[i], "smaps_rollup", '\n', add_pss, &total->bytes);
        scan_proc(all.pids[i], "task/*/schedstat", '\n', add_run_time, &total->cpu);
        add_children(&all, all.pids[i]);
    }
    return true;
}

/* Collects a byte from each copy. False if a copy ends first. */
static bool await_ready(int output, int copies)
{
    REQUIRE(fcntl(output, F_SETFL, O_NONBLOCK) == 0);
    while (copies > 0) {
        siginfo_t ended = {0};
        waitid(P_PGID, getpgrp(), &ended, WEXITED | WNOHANG);
        if (interruption || ended.si_status != 0)
            return false;
        if (read(output, &(char){0}, 1) == 1)
            copies--;
        else
            usleep(10000);
    }
    return true;
}

bool process_measure_idle(const struct command *command, int copies, double seconds,
                          struct footprint *footprint, struct outcome *outcome)
{
    struct channels channels = open_channels(outcome);
    for (int i = 0; i < copies; i++)
        start(command, &channels);
    close(channels.output[1]);

    struct footprint before = {0}, after = {0};
    bool ready = await_ready(channels.output[0], copies);
    if (ready) {
        usleep((useconds_t)(seconds * 1e6)); /* for start-up to die down */
        double started = seconds_now();
        if (!total_descendants(&before))
            snprintf(outcome->error, sizeof outcome->error, "only root can read its memory use");
        usleep((useconds_t)(seconds * 1e6));
        double elapsed = seconds_now() - started;
        total_descendants(&after);
        footprint->bytes = after.bytes / copies;
        footprint->cpu = MAX(0, after.cpu - before.cpu) / elapsed / copies;
    }
    close(channels.input[1]);
    return finish(&channels, ready, outcome);
}

bool program_exists(const char *name)
{
    struct command command = {0};
    struct outcome outcome;
    command_add(&command, "/bin/sh", "-c", "command -v \"$0\"", name);
    return process_run(&command, &outcome);
}
