#include "sentry/control/live/pump.h"

#include <errno.h>
#include <unistd.h>

#include "base/heap.h"
#include "vfs/core/freeze.h"
#include "vfs/stream/host_io.h"
#include "vfs/stream/output.h"

#define BUFFER_BYTES (64 * KIB)
#define TURN_BYTES   MIB /* then the guests get the lock */

struct pump {
    struct pump_setup setup;
    struct host_stream stream;
    struct wait_queue stream_queue;
    struct waiter on_stream, on_file;
    struct timer turn;
    bool run_dry;
    uint64_t moved;
    struct io held; /* the part of `buffer` that is yet to be written */
    char buffer[BUFFER_BYTES];
};

static long fill(struct pump *pump)
{
    struct io to = io_local(pump->buffer, sizeof pump->buffer);
    long count = pump->setup.outward ? file_read(pump->setup.file, &to, NULL)
                                     : host_stream_read(&pump->stream, &to, 0);

    pump->held = io_local(pump->buffer, (size_t)MAX(count, 0));
    if (count == -EIO && pump->setup.terminal) /* nobody has it open, but somebody may yet */
        count = -EAGAIN;
    return count == -EAGAIN && pump->run_dry ? 0 : count;
}

static long drain(struct pump *pump)
{
    struct io rest = io_local(pump->buffer + pump->held.done, pump->held.left);
    long count = !pump->setup.outward   ? file_write(pump->setup.file, &rest, NULL)
                 : pump->setup.terminal ? output_write(&pump->stream, &rest, NULL)
                                        : host_stream_write(&pump->stream, &rest, NULL);
    if (count <= 0)
        return count ?: -EIO;
    io_seek(&pump->held, pump->held.done + (size_t)count);
    pump->moved += (uint64_t)count;
    return count;
}

static void ask_for_turn(struct pump *pump)
{
    if (!pump->turn.armed)
        timer_arm(&pump->turn, time_now());
}

static void take_turn(struct timer *timer)
{
    struct pump *pump = container_of(timer, struct pump, turn);
    long count = 1;

    if (file_inode(pump->setup.file)->fs->frozen)
        return;
    for (uint64_t start = pump->moved; count > 0 && pump->moved - start < TURN_BYTES;)
        count = pump->held.left ? drain(pump) : fill(pump);
    if (count > 0) {
        ask_for_turn(pump);
    } else if (count != -EAGAIN) {
        wait_remove(&pump->on_stream);
        wait_remove(&pump->on_file);
        timer_cancel(&pump->turn);
        pump->setup.ended(pump->setup.context, (int)count, pump->moved);
    }
}

static void stream_woke(struct waiter *waiter, unsigned events)
{
    ask_for_turn(container_of(waiter, struct pump, on_stream));
}

static void file_woke(struct waiter *waiter, unsigned events)
{
    ask_for_turn(container_of(waiter, struct pump, on_file));
}

struct pump *pump_new(struct pump_setup setup)
{
    struct pump *pump = heap_new(struct pump);
    if (!pump) {
        close(setup.fd);
        return NULL;
    }
    pump->setup = setup;
    file_get(setup.file);
    host_stream_init(&pump->stream, setup.fd, HOST_NONBLOCKING, &pump->stream_queue);
    pump->on_stream = (struct waiter){.events = WAIT_ANY, .wake = stream_woke};
    pump->on_file = (struct waiter){.events = WAIT_ANY, .wake = file_woke};
    wait_add(&pump->stream_queue, &pump->on_stream);
    wait_add(setup.file->queue ?: &filesystem_thawed, &pump->on_file);
    pump->turn.fire = take_turn;
    ask_for_turn(pump);
    return pump;
}

void pump_free(struct pump *pump)
{
    if (!pump)
        return;
    timer_cancel(&pump->turn);
    wait_remove(&pump->on_file);
    host_stream_release(&pump->stream);
    close(pump->setup.fd);
    file_put(pump->setup.file);
    heap_free(pump);
}

void pump_run_dry(struct pump *pump)
{
    pump->run_dry = true;
    ask_for_turn(pump);
}
