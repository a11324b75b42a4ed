/*
 * breed: makes children in every way, in several processes at once, until its input ends. Prints
 * "ready" first. Exits with 1 as soon as one cannot be made, or does not end as it should.
 */
#include <err.h>
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/compiler.h"

#define CROWD       48 /* more threads than the sentry keeps at rest */
#define LARGE_BYTES (64 * MIB)

static void collect(pid_t child, const char *what)
{
    int status;
    if (child < 0 || waitpid(child, &status, 0) != child)
        err(1, "%s", what);
    if (status)
        errx(1, "%s: status %#x", what, status);
}

static void by_fork(void)
{
    pid_t child = fork();
    if (child == 0)
        _exit(0);
    collect(child, "fork");
}

/* Such a fork lasts long enough for both a stop and a continue to fall within it. */
static void by_slow_fork(void)
{
    static char large[LARGE_BYTES] __attribute__((aligned(PAGE_BYTES)));
    if (!*(volatile char *)large) {
        madvise(large, sizeof large, MADV_NOHUGEPAGE);
        memset(large, 1, sizeof large);
    }
    by_fork();
}

static void by_spawn(void)
{
    pid_t child;
    errno = posix_spawn(&child, "/bin/true", NULL, NULL, (char *[]){"true", NULL}, environ);
    collect(errno ? -1 : child, "posix_spawn");
}

static void *meet(void *barrier)
{
    pthread_barrier_wait(barrier);
    return NULL;
}

static void by_threads(void)
{
    pthread_t threads[CROWD];
    pthread_barrier_t barrier;
    pthread_barrier_init(&barrier, NULL, CROWD);
    for (int i = 0; i < CROWD; i++)
        if ((errno = pthread_create(&threads[i], NULL, meet, &barrier)))
            err(1, "pthread_create");
    for (int i = 0; i < CROWD; i++)
        pthread_join(threads[i], NULL);
    pthread_barrier_destroy(&barrier);
}

int main(void)
{
    static void (*const ways[])(void) = {by_fork, by_slow_fork, by_spawn, by_threads};
    pid_t workers[ARRAY_SIZE(ways)];

    for (size_t i = 0; i < ARRAY_SIZE(ways); i++) {
        if ((workers[i] = fork()))
            continue;
        do
            ways[i]();
        while (poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, 0) == 0);
        _exit(0);
    }
    puts("ready");
    fflush(stdout);
    for (size_t i = 0; i < ARRAY_SIZE(ways); i++)
        collect(workers[i], "worker");
}
