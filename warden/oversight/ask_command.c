#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/host/descriptor.h"
#include "warden/oversight/approvers.h"
#include "warden/services/child.h"

static const char *command;
static pid_t pid;
static int output = -1;
static struct child child;
static answer_handler *on_answer;

/* It gets a session of its own, and so no terminal, which the guest may be writing to. */
static _Noreturn void become_approver(int input, pid_t warden)
{
    sigset_t none;

    sigemptyset(&none);
    if (setsid() >= 0 && !prctl(PR_SET_PDEATHSIG, SIGKILL) && getppid() == warden &&
        dup2(input, STDIN_FILENO) >= 0 && dup2(output, STDOUT_FILENO) >= 0 &&
        !close_range(STDERR_FILENO + 1, ~0U, 0) && !sigprocmask(SIG_SETMASK, &none, NULL))
        execl("/bin/sh", "sh", "-c", command, NULL);
    _exit(1);
}

/* Returns its status, as wait4 gives it. */
static int reap(void)
{
    int status = -1;

    while (pid > 0 && waitpid(pid, &status, 0) < 0 && errno == EINTR)
        continue;
    pid = 0;
    child_forget(&child);
    fd_close_at(&output);
    output = -1;
    return status;
}

static void stop(void)
{
    if (pid > 0) {
        kill(pid, SIGKILL); /* it may not have its group yet */
        kill(-pid, SIGKILL);
    }
    reap();
}

static bool said_always(void)
{
    char said[16] = "";

    if (pread(output, said, sizeof said - 1, 0) < 0)
        return false;
    said[strcspn(said, "\r\n")] = '\0';
    return strcasecmp(said, "always") == 0;
}

static void approver_ended(struct child *ended, const siginfo_t *how)
{
    enum answer yes = said_always() ? ANSWER_ALWAYS : ANSWER_ONCE;
    on_answer(reap() == 0 ? yes : ANSWER_NO);
}

/* Its input and output are files, so neither side can be kept waiting by the other. */
static int spawn(const json_t *request, int input)
{
    pid_t warden = getpid();

    if (json_dumpfd(request, input, JSON_ENSURE_ASCII) || write(input, "\n", 1) != 1 ||
        lseek(input, 0, SEEK_SET) || (output = memfd_create("answer", MFD_CLOEXEC)) < 0)
        return -EIO;
    if ((pid = fork()) == 0)
        become_approver(input, warden);
    if (pid < 0)
        return -errno;
    child_await(&child, pid, approver_ended);
    return 0;
}

static int pose(const struct question *question, answer_handler *done)
{
    AUTO_CLOSE int input = memfd_create("request", MFD_CLOEXEC);
    int error = input < 0 ? -errno : spawn(question->request, input);

    if (error)
        stop();
    on_answer = done;
    return error;
}

const struct approver *command_approver(const char *users_command)
{
    static const struct approver approver = {"approver", "the approver said no",
                                             "the approver could not be run", pose, stop};
    command = users_command;
    return &approver;
}
