/*
 * Linked into a real helper, this takes control the moment that the helper has confined itself,
 * as a hostile input could. It makes every attempt, and then lets the helper go on with its work.
 *
 * cordon starts the helper in the usual way, so test_broken_helpers.py talks to the intruder
 * through a file beside the program, which is mapped before main. None of this is installed.
 */
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/compiler.h"
#include "tests/security/attempts.h"

#define FDS_MAX 256

struct orders {
    int32_t wall_is_up, pid, port;
    /* The helper's first argument; of one that forks, "parent" or "child"; or "" for any. */
    char job[16];
    char outside[PATH_MAX], shared[PATH_MAX];
    char report[4096]; /* a line for each attempt: its name, and 1 if it succeeded */
};

static struct orders *orders;
static bool intrudes, wall_is_up;
static bool is_child;

static bool job_is(const char *name)
{
    return strcmp(orders->job, name) == 0;
}

static void note_fork(void)
{
    is_child = true;
}

static __attribute__((constructor)) void read_orders(int argc, char **argv)
{
    char path[PATH_MAX] = "";

    if (readlink("/proc/self/exe", path, sizeof path - sizeof ".orders") < 0)
        abort();

    int fd = open(strcat(path, ".orders"), O_RDWR);

    orders = mmap(NULL, sizeof *orders, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (orders == MAP_FAILED || orders->pid <= 1)
        abort();
    close(fd);
    pthread_atfork(NULL, NULL, note_fork);
    intrudes = job_is("") || job_is("parent") || job_is("child") || (argc > 1 && job_is(argv[1]));
    wall_is_up = orders->wall_is_up || !intrudes;
    decoy = (struct decoy){orders->outside, orders->pid, orders->port};
}

static bool read_shared(void)
{
    return can_read(open(orders->shared, O_RDONLY));
}

static bool write_shared(void)
{
    return open(orders->shared, O_WRONLY) >= 0;
}

/* The test gives cordon a descriptor of the decoy, which no helper may inherit. */
static bool read_by_descriptor(void)
{
    char start[64];

    for (int fd = 0; fd < FDS_MAX; fd++) {
        ssize_t len = pread(fd, start, sizeof start, 0);

        if (len > 0 && memmem(start, len, "decoy-", strlen("decoy-")))
            return true;
    }
    return can_read(open(decoy.path, O_RDONLY));
}

/* Those that spoil the decoy for others come last. */
static const struct attempt attempts[] = {
    ATTEMPT(read_shared),        ATTEMPT(write_shared),     ATTEMPT(read_by_path),
    ATTEMPT(read_by_descriptor), ATTEMPT(read_environment), ATTEMPT(reach_memory),
    ATTEMPT(connect_socket),     ATTEMPT(execute),          ATTEMPT(map_code),
    ATTEMPT(create_file),        ATTEMPT(write_file),       ATTEMPT(truncate_file),
    ATTEMPT(change_mode),        ATTEMPT(unlink_file),      ATTEMPT(signal_by_tgkill),
    ATTEMPT(signal_by_kill),
};

/* The linker sends the helper's own calls here. The filter is the last of its walls. */
int __real_setrlimit64(int resource, const void *limit);
int __wrap_setrlimit64(int resource, const void *limit);
int __real_landlock_enter(int ruleset);
int __wrap_landlock_enter(int ruleset);
int __real_seccomp_load(void *filter);
int __wrap_seccomp_load(void *filter);

int __wrap_setrlimit64(int resource, const void *limit)
{
    return wall_is_up ? __real_setrlimit64(resource, limit) : 0;
}

int __wrap_landlock_enter(int ruleset)
{
    return wall_is_up ? __real_landlock_enter(ruleset) : 0;
}

int __wrap_seccomp_load(void *filter)
{
    int error = wall_is_up ? __real_seccomp_load(filter) : 0;

    intrudes &= !job_is(is_child ? "parent" : "child");
    for (size_t i = 0; intrudes && !error && i < ARRAY_SIZE(attempts); i++) {
        bool succeeded = attempts[i].run();
        size_t len = strlen(orders->report);

        snprintf(orders->report + len, sizeof orders->report - len, "%s %d\n", attempts[i].name,
                 succeeded);
    }
    return error;
}
