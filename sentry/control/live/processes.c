/* Listing and signalling the sandbox's processes for a client. */
#include <errno.h>

#include "sentry/control/live/operation.h"
#include "sentry/task/task.h"

int op_signal(struct live_op *op)
{
    int64_t who = op_number(op, "pid", 0), signal = op_number(op, "signal", -1);
    int result = -ESRCH;

    if (signal < 0 || signal > SIGNAL_MAX)
        return -EINVAL;
    list_for_each(process, &all_processes, struct process, link) {
        siginfo_t info = {.si_signo = (int)signal, .si_code = SI_USER};
        if (who == -1 || who == process->ids.pid || who == -process->ids.pgid)
            result = signal ? signal_process(process, &info) : 0;
    }
    return result;
}

int op_ps(struct live_op *op)
{
    static const char *const states[] = {
        [PROCESS_RUNNING] = "running",
        [PROCESS_STOPPED] = "stopped",
        [PROCESS_DYING] = "dying",
        [PROCESS_ZOMBIE] = "zombie",
    };

    list_for_each(process, &all_processes, struct process, link) {
        fields_add_number(&op->reply, "pid", process->ids.pid);
        fields_add_number(&op->reply, "ppid", process_parent_pid(process));
        fields_add_number(&op->reply, "uid", process->cred->euid);
        fields_add(&op->reply, "state", states[process->state]);
        fields_add(&op->reply, "name", process->name);
    }
    return 0;
}
