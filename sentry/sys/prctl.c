/* prctl. An option that needs what cordon lacks fails as on a kernel built without it. */
#include <string.h>
#include <sys/prctl.h>

#include "sentry/sys/syscall.h"
#include "sentry/task/limits.h"

/* Are the arguments from `first` on all zero, as the newer options demand? */
static bool unused_from(const union arg *a, int first)
{
    for (int i = first; i <= 4; i++) {
        if (a[i].ul)
            return false;
    }
    return true;
}

static int set_name(struct task *t, guest_ptr from)
{
    char name[sizeof t->name] = {0};
    size_t len = copy_in_some(name, from, sizeof name - 1);
    if (len < sizeof name - 1 && strlen(name) == len)
        return -EFAULT;
    task_set_name(t, name);
    return 0;
}

static int set_machine_check_policy(struct task *t, const union arg *a)
{
    if (a[1].ul == PR_MCE_KILL_CLEAR && unused_from(a, 2))
        t->schedule.machine_check_policy = PR_MCE_KILL_DEFAULT;
    else if (a[1].ul == PR_MCE_KILL_SET && a[2].ul <= PR_MCE_KILL_DEFAULT && unused_from(a, 3))
        t->schedule.machine_check_policy = a[2].i;
    else
        return -EINVAL;
    return 0;
}

static long thread_option(struct task *t, const union arg *a)
{
    switch (a[0].i) {
    case PR_SET_NAME:
        return set_name(t, a[1].ptr);
    case PR_GET_NAME:
        return copy_out(a[1].ptr, t->name, sizeof t->name);
    case PR_SET_PDEATHSIG:
        if (a[1].ul > SIGNAL_MAX)
            return -EINVAL;
        t->parent_death_signal = a[1].i;
        return 0;
    case PR_GET_PDEATHSIG:
        return copy_out_int(a[1].ptr, t->parent_death_signal);
    case PR_SET_NO_NEW_PRIVS:
        if (a[1].ul != 1 || !unused_from(a, 2))
            return -EINVAL;
        t->no_new_privs = true;
        return 0;
    case PR_GET_NO_NEW_PRIVS:
        return unused_from(a, 1) ? t->no_new_privs : -EINVAL;
    case PR_SET_TIMERSLACK:
        schedule_set_timer_slack(&t->schedule, a[1].ul);
        return 0;
    case PR_GET_TIMERSLACK:
        return (long)MIN(t->schedule.timer_slack, INT64_MAX);
    case PR_MCE_KILL:
        return set_machine_check_policy(t, a);
    case PR_MCE_KILL_GET:
        return unused_from(a, 1) ? t->schedule.machine_check_policy : -EINVAL;
    case PR_GET_TID_ADDRESS:
        return copy_out(a[1].ptr, &t->host->mailbox->clear_tid, sizeof(guest_ptr));
    default:
        return capability_prctl(t, a);
    }
}

long sys_prctl(struct task *t, const union arg *a)
{
    struct process *process = t->process;
    switch (a[0].i) {
    case PR_SET_DUMPABLE:
        if (a[1].ul > 1)
            return -EINVAL;
        process->undumpable = !a[1].ul;
        return 0;
    case PR_GET_DUMPABLE:
        return !process->undumpable;
    case PR_SET_CHILD_SUBREAPER:
        process->subreaper = a[1].ul;
        return 0;
    case PR_GET_CHILD_SUBREAPER:
        return copy_out_int(a[1].ptr, process->subreaper);
    case PR_SET_THP_DISABLE:
        if (!unused_from(a, 2))
            return -EINVAL;
        process->huge_pages_disabled = a[1].ul;
        return 0;
    case PR_GET_THP_DISABLE:
        return unused_from(a, 1) ? process->huge_pages_disabled : -EINVAL;
    case PR_GET_TIMING:
        return PR_TIMING_STATISTICAL;
    case PR_SET_TIMING:
        return a[1].ul == PR_TIMING_STATISTICAL ? 0 : -EINVAL;
    case PR_GET_TSC:
        return copy_out_int(a[1].ptr, PR_TSC_ENABLE);
    case PR_SET_TSC:
        return a[1].ul == PR_TSC_ENABLE ? 0 : -EINVAL;
    case PR_GET_SECCOMP:
        return 0; /* the guest has installed no filter, and cannot */
    case PR_SET_MM:
    case PR_SET_IO_FLUSHER:
    case PR_GET_IO_FLUSHER:
        return -EPERM;
    default:
        return thread_option(t, a);
    }
}
