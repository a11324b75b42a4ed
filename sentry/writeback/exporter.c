/*
 * A set can be as large as the sandbox's memory, so it cannot be put aside whole, and the walk that
 * makes it has to stop half way. It therefore runs as a coroutine, on a thread that lends it only a
 * stack: the event loop holds the lock and sleeps while it runs. When the pipe is full it pauses,
 * and the loop resumes it once there is room. vfs/writeback/export.c says what may change
 * meanwhile.
 *
 * If no thread can be had, the set is written all the same, with the lock held throughout.
 */
#include "sentry/writeback/exporter.h"

#include <poll.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "sentry/platform/listener.h"

static void hand_over(sem_t *other, sem_t *own)
{
    sem_post(other);
    while (sem_wait(own))
        continue;
}

static void await_room(struct export *export)
{
    struct exporter *exporter = container_of(export, struct exporter, export);

    if (exporter->may_pause)
        hand_over(&exporter->paused, &exporter->resumed);
    else
        ppoll(&(struct pollfd){.fd = exporter->pipe.fd, .events = POLLOUT}, 1, NULL, NULL);
}

static void write_set(struct exporter *exporter)
{
    exporter->error = export_write(&exporter->export, exporter->pipe.fd, await_room);
    exporter->is_writing = false;
}

static void *write_sets(void *argument)
{
    struct exporter *exporter = argument;

    while (sem_wait(&exporter->resumed))
        continue;
    for (;;) {
        write_set(exporter);
        hand_over(&exporter->paused, &exporter->resumed);
    }
    return NULL;
}

static void report(struct exporter *exporter)
{
    watch_stop(&exporter->pipe);
    close(exporter->pipe.fd);
    exporter->done(exporter, exporter->error);
}

static void resume(struct watch *pipe, unsigned events)
{
    struct exporter *exporter = container_of(pipe, struct exporter, pipe);

    hand_over(&exporter->resumed, &exporter->paused);
    if (!exporter->is_writing)
        report(exporter);
}

void exporter_start(struct exporter *exporter, int pipe, bool may_pause)
{
    if (may_pause && !exporter->has_thread) {
        sem_init(&exporter->resumed, 0, 0);
        sem_init(&exporter->paused, 0, 0);
        exporter->has_thread = loop_start_thread(write_sets, exporter) == 0;
    }
    exporter->pipe = (struct watch){.fd = pipe, .ready = resume};
    exporter->is_writing = true;
    exporter->may_pause =
        may_pause && exporter->has_thread && watch_set(&exporter->pipe, EPOLLOUT) == 0;
    if (exporter->may_pause) {
        resume(&exporter->pipe, 0);
    } else {
        write_set(exporter);
        report(exporter);
    }
}

void exporter_finish(struct exporter *exporter)
{
    exporter->may_pause = false;
    if (exporter->is_writing)
        resume(&exporter->pipe, 0);
}
