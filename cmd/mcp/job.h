/* A request to the sandbox and its pipes, which are served while a reply is awaited. */
#pragma once

#include "base/timer.h"
#include "cmd/live/client.h"
#include "cmd/mcp/answer.h"

enum job_pipe {
    JOB_INPUT,
    JOB_OUTPUT, /* stdout and stderr, so that they keep their order */
    JOB_CHANNEL,
    JOB_PIPES,
};

#define JOB_SATISFIED 1

struct job {
    struct live_call call;
    struct answer *answer;
    /* What is yet to be written. The pipe is closed after it, unless `more_input`. */
    const char *input;
    size_t input_left;
    bool more_input;
    /* Gets the output, which by default goes to the answer. It may set `satisfied`. */
    void (*hear)(struct job *job, enum job_pipe pipe, const char *bytes, size_t len);
    bool satisfied;
    int pipes[JOB_PIPES];
};

struct job job_new(const char *sandbox, const char *op, struct answer *answer);
/* Hangs up, which kills a process that has not ended. */
void job_release(struct job *job);
#define AUTO_JOB CLEANUP(job_release)

/* Sends the request, with a pipe for each bit of `pipes`, and awaits the first reply. */
MUST_CHECK int job_ask(struct job *job, unsigned pipes, nanos deadline);
/* What live_receive or session_wait returns, or JOB_SATISFIED. */
MUST_CHECK int job_await(struct job *job, nanos deadline);
/* Passes on all that a pipe holds now. */
void job_flush(struct job *job, enum job_pipe pipe);

/* Tells the model of an error of those, if there is one, and returns it. */
int job_check(struct job *job, int error);
/* Tells the model how a process ended, after `subject`. */
void job_describe_status(struct job *job, const char *subject);
