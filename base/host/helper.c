/* Runs a helper, with nothing of the warden's but its input and its output. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/host/helper.h"
#include "base/host/message.h"
#include "base/host/status.h"

/* To set it in any case would discard a pending SIGCHLD. */
void helpers_keep_statuses(void)
{
    struct sigaction action;

    if (sigaction(SIGCHLD, NULL, &action) == 0 && action.sa_handler == SIG_IGN)
        signal(SIGCHLD, SIG_DFL);
}

/*
 * It has a process group of its own, so that Ctrl-C and a hang-up are the warden's to handle, and
 * the warden's signal mask, for one that comes before it has left.
 */
static _Noreturn void execute(const struct helper *helper, int program, int input, int output)
{
    static const char *const nothing[] = {NULL};

    if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && setpgid(0, 0) == 0 &&
        dup2(input, STDIN_FILENO) >= 0 && dup2(output, STDOUT_FILENO) >= 0 &&
        dup2(helper->refusal, STDERR_FILENO) >= 0 &&
        close_range(STDERR_FILENO + 1, ~0U, CLOSE_RANGE_CLOEXEC) == 0)
        fexecve(program, (char **)helper->args, (char **)(helper->environment ?: nothing));
    _exit(STATUS_FAILED);
}

int helper_start(struct helper *helper, int input, int output)
{
    int program = helper_open(helper->args[0]), error = 0;

    if (program < 0)
        return complain_errno(program, "cannot open %s", helper->args[0]);
    helpers_keep_statuses();
    if ((helper->refusal = memfd_create("refusal", MFD_CLOEXEC)) < 0 || (helper->pid = fork()) < 0)
        error = complain_errno(-errno, "cannot start %s", helper->args[0]);
    else if (!helper->pid)
        execute(helper, program, input, output);
    if (error && helper->refusal >= 0)
        close(helper->refusal);
    close(program);
    return error;
}

int helper_finish(const struct helper *helper, const char *what, const char *path)
{
    char why[1024] = "";
    int status = -1;

    while (waitpid(helper->pid, &status, 0) < 0 && errno == EINTR)
        continue;

    bool explained = pread(helper->refusal, why, sizeof why - 1, 0) > 0;

    close(helper->refusal);
    return status ? complain(-EIO, "cannot %s %s: %s%s", what, path,
                             explained ? why : helper->args[0], explained ? "" : " failed")
                  : 0;
}

void helper_stop(const struct helper *helper)
{
    if (helper->pid <= 0)
        return;
    kill(helper->pid, SIGKILL);
    while (waitpid(helper->pid, NULL, 0) < 0 && errno == EINTR)
        continue;
    close(helper->refusal);
}

int helper_run(struct helper *helper, int input, const char *what, const char *path)
{
    int output = memfd_create("output", MFD_CLOEXEC);

    if (output < 0)
        return complain_errno(-errno, "cannot %s %s", what, path);
    lseek(input, 0, SEEK_SET);

    int error = helper_start(helper, input < 0 ? output : input, output)
                    ?: helper_finish(helper, what, path);

    if (error)
        close(output);
    else
        lseek(output, 0, SEEK_SET);
    return error ?: output;
}
