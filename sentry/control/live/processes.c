/* Listing and signalling the sandbox's processes for a client. */
#include <errno.h>

#include "sentry/control/live/ticket.h"
#include "sentry/task/task.h"

static bool is_target(const struct process *process, int64_t who)
{
    return who == -1 || who == process->ids.pid || who == -process->ids.pgid;
}

int ticket_signal(struct ticket *ticket)
{
    int64_t who = ticket_number(ticket, "pid", 0), signal = ticket_number(ticket, "signal", -1);
    int result = -ESRCH;

    if (signal < 0 || signal > SIGNAL_MAX)
        return -EINVAL;
    list_for_each(process, &all_processes, struct process, link) {
        if (!is_target(process, who))
            continue;
        siginfo_t info = {.si_signo = (int)signal, .si_code = SI_USER};
        result = signal ? signal_process(process, &info) : 0;
    }
    return result;
}

int ticket_ps(struct ticket *ticket)
{
    static const char *const states[] = {
        [PROCESS_RUNNING] = "running",
        [PROCESS_STOPPED] = "stopped",
        [PROCESS_DYING] = "dying",
        [PROCESS_ZOMBIE] = "zombie",
    };

    list_for_each(process, &all_processes, struct process, link) {
        fields_add_number(&ticket->reply, "pid", process->ids.pid);
        fields_add_number(&ticket->reply, "ppid", process_parent_pid(process));
        fields_add_number(&ticket->reply, "uid", process->cred->euid);
        fields_add(&ticket->reply, "state", states[process->state]);
        fields_add(&ticket->reply, "name", process->name);
    }
    return 0;
}
