/* run_command, and run_code: the outer end of the SDK's interpreter.py. Its events may be hostile.
 */
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "cmd/mcp/job.h"
#include "cmd/mcp/session.h"
#include "cmd/mcp/tools.h"

#define EVENT_MAX          (64 * MIB)
#define EVENT_BLOCKS_MAX   1000000 /* three bytes of JSON can take two blocks, and 250 bytes */
#define INTERRUPT_PATIENCE SECOND

extern const char mcp_interpreter[];

static struct job python;
static bool python_runs;
static int64_t python_pid;
static struct text event;
static size_t blocks_left;

static int start_shell(const struct tool_call *call, struct job *job, const char *shell)
{
    fields_add(&job->call.request, "arg", shell);
    fields_add(&job->call.request, "arg", "-c");
    fields_add(&job->call.request, "arg", tool_text(call, "command"));
    if (tool_text(call, "cwd"))
        fields_add(&job->call.request, "cwd", tool_text(call, "cwd"));
    return job_ask(job, 1U << JOB_OUTPUT, call->deadline);
}

void tool_run_command(const struct tool_call *call)
{
    AUTO_JOB struct job job = job_new(call->sandbox, "exec", call->answer);
    int error = start_shell(call, &job, "/bin/bash");

    if (error == -ENOENT) {
        job_release(&job);
        job = job_new(call->sandbox, "exec", call->answer);
        error = start_shell(call, &job, "/bin/sh");
    }
    error = error ?: job_await(&job, call->deadline);
    if (error == -ETIME) {
        answer_fail(call->answer, "killed after %g s; a larger timeout allows more", call->timeout);
    } else if (!job_check(&job, error)) {
        job_flush(&job, JOB_OUTPUT);
        if (fields_number(job.call.reply, "status", -1))
            job_describe_status(&job, "");
        /* What it has left running would die of a closed pipe. */
        if (job.pipes[JOB_OUTPUT] >= 0)
            session_drain(job.pipes[JOB_OUTPUT], NULL);
        job.pipes[JOB_OUTPUT] = -1;
    }
}

static void add_line(struct answer *answer, const json_t *string)
{
    const char *text = json_string_value(string);
    size_t len = json_string_length(string);

    if (len) {
        excerpt_add(&answer->output, text, len);
        excerpt_add(&answer->output, "\n", text[len - 1] != '\n');
    }
}

static void *take_block(size_t size)
{
    if (!blocks_left)
        return NULL;
    blocks_left--;
    return malloc(size);
}

static json_t *parse_event(void)
{
    blocks_left = EVENT_BLOCKS_MAX;
    json_set_alloc_funcs(take_block, free);
    json_t *fields = event.failed ? NULL : json_loadb(event.data, event.len, JSON_ALLOW_NUL, NULL);
    json_set_alloc_funcs(malloc, free);
    return fields;
}

static void take_event(struct job *job)
{
    json_auto_t *fields = parse_event();
    const char *type = json_string_value(json_object_get(fields, "type")) ?: "";
    const json_t *png = json_object_get(fields, "png");
    const json_t *image = png ?: json_object_get(fields, "jpeg");

    job_flush(job, JOB_OUTPUT); /* what was printed before it */
    if (!fields) {
        answer_remark(job->answer, "a result is left out: it is too large, or malformed");
    } else if (strcmp(type, "done") == 0) {
        job->satisfied = true;
    } else if (strcmp(type, "error") == 0) {
        add_line(job->answer, json_object_get(fields, "traceback"));
        job->answer->failed = true;
    } else if (json_is_string(image)) {
        answer_image(job->answer, png ? "image/png" : "image/jpeg", json_string_value(image),
                     json_string_length(image));
    } else {
        add_line(job->answer, json_object_get(fields, "text"));
    }
    text_release(&event);
}

static void hear_python(struct job *job, enum job_pipe pipe, const char *bytes, size_t len)
{
    if (pipe == JOB_OUTPUT) {
        excerpt_add(&job->answer->output, bytes, len);
        return;
    }
    for (const char *end = bytes + len, *newline; bytes < end;
         bytes = newline ? newline + 1 : end) {
        newline = memchr(bytes, '\n', (size_t)(end - bytes));
        text_append(&event, bytes, (size_t)((newline ?: end) - bytes));
        event.failed |= event.len > EVENT_MAX;
        if (newline)
            take_event(job);
    }
}

static void stop_python(void)
{
    job_release(&python);
    text_release(&event);
    python_runs = false;
}

/* Its source comes by stdin, and so must begin `input`. */
static int start_python(const struct tool_call *call, struct text *input)
{
    struct text *request = &python.call.request;

    python = job_new(call->sandbox, "exec", call->answer);
    python.hear = hear_python;
    python.more_input = python_runs = true;
    fields_add(request, "arg", "python3");
    fields_add(request, "arg", "-c");
    fields_add(request, "arg",
               "import os, sys; del sys.path[0]; cells = open(os.dup(0), 'rb'); "
               "exec(cells.read(int(sys.argv[1])))");
    fields_add_number(request, "arg", (int64_t)strlen(mcp_interpreter));
    text_printf(input, "%s", mcp_interpreter);

    int error = job_ask(&python, (1U << JOB_PIPES) - 1, call->deadline);
    python_pid = fields_number(python.call.reply, "pid", 0);
    return error;
}

/* Returns what job_await does. */
static int interrupt_python(const struct tool_call *call)
{
    AUTO_JOB struct job job = job_new(call->sandbox, "signal", call->answer);
    nanos deadline = time_now() + INTERRUPT_PATIENCE;

    if (python_pid < 2) /* it has yet to start */
        return -ESRCH;
    fields_add_number(&job.call.request, "pid", -python_pid);
    fields_add_number(&job.call.request, "signal", SIGINT);
    return job_ask(&job, 0, deadline) ?: job_await(&python, deadline);
}

static int send_cell(const struct tool_call *call, struct text *input)
{
    json_auto_t *cell = json_pack("{sO}", "code", json_object_get(call->arguments, "code"));
    int error = python_runs ? 0 : start_python(call, input);
    char *line = json_dumps(cell, JSON_COMPACT);

    input->failed |= !line;
    text_printf(input, "%s\n", line ?: "");
    free(line);
    python.answer = call->answer;
    python.satisfied = false;
    python.input = input->data;
    python.input_left = input->len;
    return input->failed ? -ENOMEM : error;
}

/* A cell would wait in the pipe until its time was up, and Python would then be killed. */
static bool is_paused(const struct tool_call *call)
{
    AUTO_JOB struct job job = job_new(call->sandbox, "info", call->answer);

    return job_ask(&job, 0, time_now() + INTERRUPT_PATIENCE) == 0 &&
           strcmp(fields_get(job.call.reply, "state") ?: "", "paused") == 0;
}

void tool_run_code(const struct tool_call *call)
{
    if (python_runs && is_paused(call)) {
        answer_fail(call->answer, "the sandbox is paused; see cordon unpause");
        return;
    }

    AUTO_TEXT struct text input = {0};
    int outcome = send_cell(call, &input) ?: job_await(&python, call->deadline);

    if (outcome == -ETIME || outcome == -ECANCELED) {
        outcome = interrupt_python(call);
        answer_fail(call->answer, "interrupted after %g s; a larger timeout allows more",
                    call->timeout);
        if (outcome != JOB_SATISFIED)
            answer_fail(call->answer, "Python had to be killed, so its variables are lost");
    } else if (outcome == -ENOENT) {
        answer_fail(call->answer, "there is no python3 in the sandbox; use run_command");
    } else if (!job_check(&python, outcome) && outcome != JOB_SATISFIED) {
        job_describe_status(&python, "Python has ended, so its variables are lost: ");
    }
    if (outcome != JOB_SATISFIED || python.input_left)
        stop_python();
}
