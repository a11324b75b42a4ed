#include "warden/services/child.h"

#include <sys/wait.h>

static struct list children;

void child_await(struct child *child, pid_t pid,
                 void (*exited)(struct child *child, const siginfo_t *how))
{
    *child = (struct child){.pid = pid, .exited = exited};
    list_append(&children, &child->link);
}

void child_forget(struct child *child)
{
    list_remove(&child->link);
}

bool child_has_exited(pid_t pid, siginfo_t *info)
{
    info->si_pid = 0;
    return waitid(P_PID, pid, info, WEXITED | WNOHANG | WNOWAIT) == 0 && info->si_pid;
}

void children_check(void)
{
    siginfo_t how;

    list_for_each(child, &children, struct child, link) {
        if (child_has_exited(child->pid, &how)) {
            child_forget(child);
            child->exited(child, &how);
        }
    }
}
