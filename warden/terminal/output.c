/* A pipe is read only while its terminal keeps up, so a stalled one stalls only those who write. */
#include "warden/terminal/output.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>

#include "base/host/descriptor.h"
#include "base/host/message.h"
#include "base/loop.h"
#include "warden/terminal/terminal.h"

#define CHUNK_BYTES (16 * KIB)

static struct output {
    struct screen screen;
    struct watch pipe, room; /* the pipe's is -1 once it has ended */
} outputs[3];

void (*terminal_output_lost)(void);
static size_t output_count;
static struct screen *on_stderr;
static bool held;

static void close_pipe(struct output *output)
{
    watch_stop(&output->pipe);
    fd_close_at(&output->pipe.fd);
    output->pipe.fd = -1;
}

/* Sends what it can, and waits for what is needed next. The sentry takes EPIPE for a hang-up. */
static void advance(struct output *output)
{
    int error = held ? 0 : screen_send(&output->screen);
    bool behind = error == -EAGAIN, reads = !held && !behind && output->pipe.fd >= 0;

    if (watch_set(&output->room, behind ? EPOLLOUT : 0) || (error && !behind) ||
        watch_set(&output->pipe, reads ? EPOLLIN : 0))
        close_pipe(output);
    if (output->screen.pending.failed)
        terminal_output_lost();
}

static size_t read_pipe(struct output *output)
{
    char bytes[CHUNK_BYTES];
    ssize_t count = read(output->pipe.fd, bytes, sizeof bytes);

    if (count > 0)
        screen_add(&output->screen, bytes, (size_t)count);
    else if (count == 0)
        close_pipe(output);
    return (size_t)MAX(count, 0);
}

static void pipe_ready(struct watch *watch, unsigned events)
{
    struct output *output = container_of(watch, struct output, pipe);

    read_pipe(output);
    advance(output);
    message_flush();
}

static void room_ready(struct watch *watch, unsigned events)
{
    advance(container_of(watch, struct output, room));
}

static bool catch_up(struct output *output)
{
    int left = 0, error;

    ioctl(output->pipe.fd, FIONREAD, &left);
    while (!(error = screen_flush(&output->screen)) && left > 0)
        left -= (int)read_pipe(output) ?: left;
    advance(output);
    return error != -EAGAIN;
}

bool terminal_output_catch_up(void)
{
    bool caught_up = true;

    for (size_t i = 0; !held && i < output_count; i++)
        caught_up &= catch_up(&outputs[i]);
    return caught_up;
}

static bool stderr_is_taken(void)
{
    return screen_is_taken(on_stderr);
}

int terminal_output_open(int fd, bool answerable, struct screen **screen)
{
    struct output *output = &outputs[output_count];
    int ends[2];
    int error = screen_open(&output->screen, fd, answerable);

    if (error || pipe2(ends, O_CLOEXEC | O_NONBLOCK))
        return error ?: -errno;
    output->pipe = (struct watch){.fd = ends[0], .ready = pipe_ready};
    output->room = (struct watch){.fd = output->screen.fd, .ready = room_ready};
    output_count++;
    advance(output);
    if (same_terminal(fd, STDERR_FILENO)) {
        on_stderr = &output->screen;
        messaging.catch_up = terminal_output_catch_up;
        messaging.must_wait = stderr_is_taken;
    }
    if (screen)
        *screen = &output->screen;
    return ends[1];
}

/* What is left in a pipe must not follow, when a message next has us catch up. */
bool terminal_output_hand_over(enum terminal_holder holder)
{
    bool wiped = false;

    terminal_output_catch_up();
    held = holder != HOLDER_GUEST;
    for (size_t i = 0; i < output_count; i++) {
        wiped |= screen_hand_over(&outputs[i].screen, holder);
        advance(&outputs[i]);
    }
    return wiped;
}
