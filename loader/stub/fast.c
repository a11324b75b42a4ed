/* Calls answered from what the sentry keeps in the mailbox and in the process's shared block. */
#include <linux/time.h>

#include "abi/guest/signal_rules.h"
#include "loader/stub/stub.h"

#define SECOND 1000000000

static bool change_mask(struct mailbox *mailbox, const uint64_t a[6])
{
    const uint64_t old = mailbox->blocked;
    uint64_t mask = old;
    uint64_t set;
    if (a[3] != sizeof set ||
        (a[1] && !(guest_copy(&set, (void *)a[1], sizeof set) && mask_change(&mask, a[0], set))) ||
        (a[2] && !guest_copy((void *)a[2], &old, sizeof old)))
        return false;
    if (mask != old)
        set_blocked(mailbox, mask);
    return true;
}

/* With one thread, nobody else reads more of an action than its handler's address. */
static bool change_action(struct mailbox *mailbox, const uint64_t a[6])
{
    struct shared_process *process = mailbox->process;
    int signal = (int)a[0];
    struct signal_action action;
    if (signal < 1 || signal > 64 || a[3] != sizeof action.mask || process->threaded)
        return false;
    struct signal_action *stored = &process->actions[signal - 1];
    if ((a[1] && !(guest_copy(&action, (void *)a[1], sizeof action) &&
                   action_normalise(&action, signal))) ||
        ((mailbox->pending | process->pending) >> (signal - 1) & 1) ||
        (a[2] && !guest_copy((void *)a[2], stored, sizeof *stored)))
        return false;
    if (a[1])
        *stored = action;
    return true;
}

static bool read_thread_clock(struct mailbox *mailbox, const uint64_t a[6])
{
    const int32_t by_tid = (int32_t)(~(uint32_t)mailbox->tid << 3 | 6); /* pthread_getcpuclockid */
    int64_t time[2];
    if (((int32_t)a[0] != CLOCK_THREAD_CPUTIME_ID && (int32_t)a[0] != by_tid) ||
        HOST(clock_gettime, CLOCK_THREAD_CPUTIME_ID, time))
        return false;
    int64_t used = mailbox->cpu_seen = time[0] * SECOND + time[1] - mailbox->cpu_before;
    time[0] = used / SECOND;
    time[1] = used % SECOND;
    return guest_copy((void *)a[1], time, sizeof time);
}

static bool name_cpu(const struct mailbox *mailbox, const uint64_t a[6])
{
    const int32_t cpu = LOAD_SHARED(mailbox->cpu), node = 0;
    return cpu >= 0 && (!a[0] || guest_copy((void *)a[0], &cpu, sizeof cpu)) &&
           (!a[1] || guest_copy((void *)a[1], &node, sizeof node));
}

int64_t answer_from_mailbox(struct mailbox *mailbox, uint32_t nr, const uint64_t args[6])
{
    switch (nr) {
    case __NR_getpid:
        return mailbox->process->pid;
    case __NR_getppid:
        return mailbox->process->parent_pid;
    case __NR_gettid:
        return mailbox->tid;
    case __NR_getuid:
        return mailbox->uid;
    case __NR_geteuid:
        return mailbox->euid;
    case __NR_getgid:
        return mailbox->gid;
    case __NR_getegid:
        return mailbox->egid;
    case __NR_set_tid_address:
        mailbox->clear_tid = args[0];
        return mailbox->tid;
    case __NR_set_robust_list:
        if (args[1] != ROBUST_HEAD_BYTES)
            return UNANSWERED;
        mailbox->robust_list = args[0];
        return 0;
    case __NR_getcpu:
        return name_cpu(mailbox, args) ? 0 : UNANSWERED;
    case __NR_rt_sigprocmask:
        return change_mask(mailbox, args) ? 0 : UNANSWERED;
    case __NR_rt_sigaction:
        return change_action(mailbox, args) ? 0 : UNANSWERED;
    case __NR_clock_gettime:
        return read_thread_clock(mailbox, args) ? 0 : UNANSWERED;
    default:
        return UNANSWERED;
    }
}
