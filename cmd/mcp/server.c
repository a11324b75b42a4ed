/* cordon mcp: a live sandbox, whose warden is our child, and a client of it. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/host/helper.h"
#include "base/host/message.h"
#include "cmd/commands.h"
#include "cmd/live/start.h"
#include "cmd/mcp/session.h"
#include "cmd/mcp/tools.h"
#include "cmd/plan/plan.h"
#include "warden/sandbox.h"
#include "warden/services/services.h"

#define NOTICES_MAX (2 * KIB)

static const char instructions[] =
    "These tools work in one Linux sandbox, which keeps its files and processes between calls. "
    "What it may reach was fixed by the user, and cannot be changed from here. Lines in brackets "
    "that begin with 'cordon:' say what it has refused.";

static struct options options;
static struct text notices; /* since the last answer */

static void say_ready(void)
{
    dprintf(STDOUT_FILENO, "\n");
}

/* Its stdout says that it is ready, and its stderr is `*messages`. Returns its pid, or -errno. */
static pid_t fork_warden(int *ready, int *messages)
{
    int out[2], err[2], nothing = open("/dev/null", O_RDWR | O_CLOEXEC);

    signal(SIGCHLD, SIG_DFL);
    options.die_with = (uint64_t)getpid();
    pid_t pid = nothing < 0 || pipe2(out, O_CLOEXEC) || pipe2(err, O_CLOEXEC) ? -1 : fork();
    if (pid < 0)
        return -errno;
    if (pid == 0) {
        dup2(nothing, STDIN_FILENO);
        dup2(out[1], STDOUT_FILENO);
        dup2(err[1], STDERR_FILENO);
    }
    close(nothing);
    close(out[1]);
    close(err[1]);
    if (pid == 0) {
        close(out[0]);
        close(err[0]);
        signal(SIGTERM, SIG_DFL);
        setsid(); /* a client that tires of waiting may kill our whole process group */
        live_on_ready(say_ready);
        plan_and_run(&options);
    }
    *ready = out[0];
    *messages = err[0];
    return pid;
}

static void hear_warden(const char *bytes, size_t len)
{
    fwrite(bytes, 1, len, stderr);
    text_append(&notices, bytes, MIN(len, NOTICES_MAX - notices.len));
}

/* The model is told why a connection failed or the sandbox ended, as a user would be. */
static void add_notices(struct answer *answer)
{
    session_drain_now();
    for (char *rest = notices.data, *line; (line = strsep(&rest, "\n"));)
        if (strncmp(line, "cordon: ", strlen("cordon: ")) == 0)
            answer_remark(answer, "%s", line);
    text_release(&notices);
}

/* The client is answered meanwhile, since an image may take minutes to import. */
static bool await_start(int ready)
{
    struct pollfd watched = {ready, POLLIN, 0};
    char byte;

    while (!watched.revents)
        if (session_wait(&watched, 1, NEVER))
            return false;
    return read(ready, &byte, 1) == 1;
}

static void serve(pid_t warden)
{
    for (json_t *params; (params = session_next_call());) {
        struct answer answer = {0};

        /* Another sandbox may have taken the name of one that has ended. */
        if (child_has_exited(warden, &(siginfo_t){0}))
            answer_fail(&answer, SANDBOX_ENDED);
        if (answer.failed || tools_call(options.socket ?: options.name, params, &answer)) {
            add_notices(&answer);
            session_answer(answer_finish(&answer));
        } else {
            session_refuse("there is no such tool");
        }
    }
}

/* Waits for it to write changes back, if it is to. Returns its exit status. */
static int stop_warden(pid_t pid, int messages)
{
    char block[4 * KIB];
    int status = 0;

    kill(pid, SIGTERM);
    for (ssize_t count; (count = read(messages, block, sizeof block)) > 0;)
        hear_warden(block, (size_t)count);
    waitpid(pid, &status, 0);
    return WIFEXITED(status) ? WEXITSTATUS(status) : STATUS_FAILED;
}

int command_mcp(char **words)
{
    int ready = -1, messages = -1;

    if (live_read_options(&options, words, "mcp",
                          "[OPTIONS]\n\n"
                          "Serves the Model Context Protocol on stdin and stdout. Its tools work "
                          "in one sandbox,\n"
                          "which these options fix, and which ends when the client leaves."))
        return STATUS_FAILED;
    pid_t warden = fork_warden(&ready, &messages);
    if (warden < 0)
        return complain(STATUS_FAILED, "cannot start a warden: %s", strerror(-warden));

    secrets_forget(&options);
    session_start(tools_describe(), instructions);
    int drained = reopen_pipe(messages);
    if (drained >= 0)
        session_drain(drained, hear_warden);
    if (drained >= 0 && await_start(ready))
        serve(warden);
    return stop_warden(warden, messages);
}
