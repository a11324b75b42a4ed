#include "cmd/mcp/job.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>

#include "base/host/descriptor.h"
#include "cmd/mcp/session.h"

#define PIPE_BYTES (64 * KIB)

static void add_to_answer(struct job *job, enum job_pipe pipe, const char *bytes, size_t len)
{
    excerpt_add(&job->answer->output, bytes, len);
}

struct job job_new(const char *sandbox, const char *op, struct answer *answer)
{
    return (struct job){
        .call = live_call_new(sandbox, op),
        .answer = answer,
        .hear = add_to_answer,
        .pipes = {-1, -1, -1},
    };
}

static void close_pipe(struct job *job, enum job_pipe pipe)
{
    fd_close_at(&job->pipes[pipe]);
    job->pipes[pipe] = -1;
}

void job_release(struct job *job)
{
    live_call_release(&job->call);
    for (enum job_pipe pipe = 0; pipe < JOB_PIPES; pipe++)
        close_pipe(job, pipe);
}

static int add_pipe(struct job *job, enum job_pipe pipe)
{
    static const char keys[][8] = {"stdin", "stdout", "channel"};
    bool inward = pipe == JOB_INPUT;
    int ends[2];

    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK))
        return -errno;
    job->pipes[pipe] = ends[inward];
    live_pass(&job->call, keys[pipe], ends[!inward]);
    if (pipe == JOB_OUTPUT)
        live_pass(&job->call, "stderr", ends[!inward]);
    return 0;
}

void job_flush(struct job *job, enum job_pipe pipe)
{
    char block[PIPE_BYTES];
    ssize_t count = job->pipes[pipe] < 0 ? -1 : read(job->pipes[pipe], block, sizeof block);

    if (count > 0)
        job->hear(job, pipe, block, (size_t)count);
    else if (count == 0)
        close_pipe(job, pipe);
}

/* If the pipe has broken, the reply will say why. */
static void feed(struct job *job)
{
    ssize_t count = write(job->pipes[JOB_INPUT], job->input, job->input_left);

    if (count < 0 && errno != EAGAIN)
        job->input_left = 0;
    job->input += MAX(count, 0);
    job->input_left -= (size_t)MAX(count, 0);
}

/* Until the next reply has begun, or the job is satisfied. */
static int move_bytes(struct job *job, nanos deadline, bool started)
{
    struct pollfd watched[JOB_PIPES + 1] = {[JOB_PIPES] = {job->call.socket, POLLIN, 0}};

    while (!job->satisfied && !watched[JOB_PIPES].revents && !live_reply_waits(&job->call)) {
        if (!job->input_left && !job->more_input)
            close_pipe(job, JOB_INPUT);
        for (enum job_pipe pipe = 0; pipe < JOB_PIPES; pipe++)
            watched[pipe] = (struct pollfd){started ? job->pipes[pipe] : -1, POLLIN, 0};
        watched[JOB_INPUT].events = POLLOUT;
        if (!job->input_left)
            watched[JOB_INPUT].fd = -1;

        int error = session_wait(watched, ARRAY_SIZE(watched), deadline);
        if (error)
            return error;
        if (watched[JOB_INPUT].revents)
            feed(job);
        for (enum job_pipe pipe = JOB_OUTPUT; pipe < JOB_PIPES; pipe++)
            if (watched[pipe].revents)
                job_flush(job, pipe);
    }
    return 0;
}

int job_ask(struct job *job, unsigned pipes, nanos deadline)
{
    int error = 0;

    for (enum job_pipe pipe = 0; !error && pipe < JOB_PIPES; pipe++)
        if (pipes & 1U << pipe)
            error = add_pipe(job, pipe);
    error = error ?: live_send(&job->call);
    for (size_t i = 0; i < job->call.fd_count; i++)
        close(job->call.fds[i]);
    return error ?: move_bytes(job, deadline, false) ?: live_receive(&job->call);
}

int job_await(struct job *job, nanos deadline)
{
    int error = move_bytes(job, deadline, true);

    if (!job->satisfied)
        job_flush(job, JOB_CHANNEL);
    job_flush(job, JOB_OUTPUT);
    return error ?: job->satisfied ? JOB_SATISFIED : live_receive(&job->call);
}

int job_check(struct job *job, int error)
{
    const char *path = fields_get(fields_of(&job->call.request), "path");
    bool gone = error == -ESHUTDOWN || error == -ECONNREFUSED;

    if (gone)
        answer_fail(job->answer, SANDBOX_ENDED);
    else if (error < 0)
        answer_fail(job->answer, "%s%s%s", path ?: "", path ? ": " : "",
                    error == -ETIME ? "the sandbox did not respond in time"
                                    : live_explain(&job->call, error));
    return MIN(error, 0);
}

void job_describe_status(struct job *job, const char *subject)
{
    int status = (int)fields_number(job->call.reply, "status", SIGKILL);

    if (WIFEXITED(status))
        answer_fail(job->answer, "%sexit status %d", subject, WEXITSTATUS(status));
    else
        answer_fail(job->answer, "%ssignal %d (%s)", subject, WTERMSIG(status),
                    strsignal(WTERMSIG(status)));
}
