#include "base/host/helper.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/host/descriptor.h"
#include "base/host/message.h"
#include "base/host/signals.h"
#include "base/host/status.h"

static struct list running;

/* A silent one keeps its parent's signal mask, for a signal that comes before it has left. */
static bool leave_parent(const struct helper *helper, pid_t parent)
{
    sigset_t none;

    if (prctl(PR_SET_PDEATHSIG, helper->kind == HELPER_IN_JOB ? SIGTERM : SIGKILL))
        return false;
    if (helper->kind == HELPER_SILENT)
        return setpgid(0, 0) == 0 && dup2(helper->refusal, STDERR_FILENO) >= 0;
    if (helper->kind == HELPER_USERS && (setsid() < 0 || getppid() != parent))
        return false;
    sigemptyset(&none);
    return sigprocmask(SIG_SETMASK, &none, NULL) == 0;
}

static _Noreturn void execute(const struct helper *helper, int program, int input, int output,
                              pid_t parent)
{
    static const char *const nothing[] = {NULL};

    if (dup2(input, STDIN_FILENO) >= 0 && dup2(output, STDOUT_FILENO) >= 0 &&
        leave_parent(helper, parent) &&
        close_range(STDERR_FILENO + 1, ~0U, CLOSE_RANGE_CLOEXEC) == 0)
        fexecve(program, (char **)helper->args, (char **)(helper->environment ?: nothing));
    dprintf(STDERR_FILENO,
            helper->kind == HELPER_SILENT ? "cannot start %s: %m" : "cordon: cannot start %s: %m\n",
            helper->args[0]);
    _exit(STATUS_FAILED);
}

int helper_start(struct helper *helper, int input, int output)
{
    const char *name = helper->args[0];
    AUTO_CLOSE int program =
        helper->kind == HELPER_USERS ? open_formatted(O_PATH, "%s", name) : helper_open(name);

    if (program < 0)
        return complain_errno(program, "cannot open %s", name);
    /* Our caller may have left it ignored. To set it in any case would discard a pending one. */
    if (signal_is_ignored(SIGCHLD))
        signal(SIGCHLD, SIG_DFL);
    helper->refusal = memfd_holding(NULL, 0);

    pid_t parent = getpid(), pid = helper->refusal < 0 ? -1 : fork();
    int error = -errno;

    if (pid == 0)
        execute(helper, program, input, output, parent);
    if (pid < 0) {
        fd_close_at(&helper->refusal);
        return complain_errno(error, "cannot start %s", name);
    }
    helper->pid = pid;
    list_append(&running, &helper->link);
    return 0;
}

int helper_connect(struct helper *helper, int type, int output)
{
    int ends[2];

    if (socketpair(AF_UNIX, type | SOCK_CLOEXEC, 0, ends))
        return complain_errno(-errno, "cannot start %s", helper->args[0]);

    int error = helper_start(helper, ends[1], output < 0 ? ends[1] : output);

    close(ends[1]);
    if (error)
        close(ends[0]);
    return error ?: ends[0];
}

int helper_wait(struct helper *helper)
{
    int status = -1;

    TEMP_FAILURE_RETRY(waitpid(helper->pid, &status, 0));

    ssize_t len = pread(helper->refusal, helper->why, sizeof helper->why - 1, 0);

    helper->why[MAX(len, 0)] = '\0';
    helper->pid = 0;
    close(helper->refusal);
    list_remove(&helper->link);
    return status;
}

int helper_finish(struct helper *helper, const char *what, const char *path)
{
    if (helper_wait(helper) == 0)
        return 0;
    return complain(-EIO, "cannot %s %s: %s%s", what, path,
                    *helper->why ? helper->why : helper->args[0], *helper->why ? "" : " failed");
}

void helper_stop(struct helper *helper)
{
    if (!helper->pid)
        return;
    kill(helper->pid, SIGKILL);
    if (helper->kind == HELPER_USERS)
        kill(-helper->pid, SIGKILL);
    helper_wait(helper);
}

void helpers_stop(void)
{
    list_for_each(helper, &running, struct helper, link)
        if (helper->kind != HELPER_IN_JOB)
            helper_stop(helper);
}

bool child_has_exited(pid_t pid, siginfo_t *info)
{
    info->si_pid = 0;
    return waitid(P_PID, pid, info, WEXITED | WNOHANG | WNOWAIT) == 0 && info->si_pid;
}

/* What hears of one may stop another, so the search begins again. */
void helpers_check(void)
{
    list_for_each(helper, &running, struct helper, link) {
        if (helper->exited && child_has_exited(helper->pid, &(siginfo_t){0})) {
            helper->exited(helper_wait(helper));
            return helpers_check();
        }
    }
}
