#include "sentry/task/signalfd.h"

#include <errno.h>
#include <sys/signalfd.h>

#include "base/heap.h"
#include "sentry/task/task.h"
#include "vfs/core/event_file.h"
#include "vfs/core/ready.h"

struct signal_file {
    struct event_file base;
    sigmask set;
    struct list relays;
};

/* After fork several processes share the file. Each that uses it gets one of these. */
struct relay {
    struct list link;
    struct waiter waiter; /* on the process's queue, and unlinked when that is closed */
    const struct process *process;
    struct wait_queue *to;
};

static struct signal_file *signal_file_of(struct file *file)
{
    return container_of(file, struct signal_file, base.file);
}

static void relay_wake(struct waiter *waiter, unsigned events)
{
    wait_wake(container_of(waiter, struct relay, waiter)->to, READABLE);
}

static void relay_free(struct relay *relay)
{
    wait_remove(&relay->waiter);
    list_remove(&relay->link);
    heap_free(relay);
}

/* Has the process's signals wake the file's queue. False without memory. */
static bool listen_to(struct signal_file *signals, struct process *process)
{
    list_for_each(relay, &signals->relays, struct relay, link) {
        if (!list_linked(&relay->waiter.link))
            relay_free(relay);
        else if (relay->process == process)
            return true;
    }
    struct relay *relay = heap_new(struct relay);
    if (!relay)
        return false;
    relay->waiter = (struct waiter){.events = WAIT_ANY, .wake = relay_wake};
    relay->process = process;
    relay->to = &signals->base.queue;
    wait_add(&process->signals.arrived, &relay->waiter);
    list_append(&signals->relays, &relay->link);
    return true;
}

/* Fills in the fields that the kernel's own signals have in place of a sender. */
static bool describe_cause(const siginfo_t *info, struct signalfd_siginfo *out)
{
    bool from_kernel = info->si_code > SI_USER && info->si_code < SI_KERNEL;
    if (!from_kernel && info->si_code != SI_SIGIO)
        return false;
    switch (from_kernel ? info->si_signo : SIGIO) {
    case SIGILL:
    case SIGFPE:
    case SIGSEGV:
    case SIGBUS:
    case SIGTRAP:
        out->ssi_addr = (uintptr_t)info->si_addr;
        return true;
    case SIGSYS:
        out->ssi_call_addr = (uintptr_t)info->si_call_addr;
        out->ssi_syscall = info->si_syscall;
        out->ssi_arch = info->si_arch;
        return true;
    case SIGCHLD:
        out->ssi_status = info->si_status;
        out->ssi_utime = (uint64_t)info->si_utime;
        out->ssi_stime = (uint64_t)info->si_stime;
        return false;
    default:
        out->ssi_band = (uint32_t)info->si_band;
        out->ssi_fd = info->si_fd;
        return true;
    }
}

static struct signalfd_siginfo describe(const siginfo_t *info)
{
    struct signalfd_siginfo out = {
        .ssi_signo = (uint32_t)info->si_signo,
        .ssi_errno = info->si_errno,
        .ssi_code = info->si_code,
    };
    if (describe_cause(info, &out))
        return out;
    if (info->si_code == SI_TIMER) {
        out.ssi_tid = (uint32_t)info->si_timerid;
        out.ssi_overrun = (uint32_t)info->si_overrun;
    } else {
        out.ssi_pid = (uint32_t)info->si_pid;
        out.ssi_uid = info->si_uid;
    }
    if (info->si_code < 0) {
        out.ssi_int = info->si_int;
        out.ssi_ptr = (uintptr_t)info->si_ptr;
    }
    return out;
}

static long signals_read(struct file *file, struct io *to, off_t *pos)
{
    struct signal_file *signals = signal_file_of(file);
    struct task *t = current_task();
    struct signalfd_siginfo record;
    siginfo_t info;
    long total = 0;
    if (to->left < sizeof record)
        return -EINVAL;
    while (to->left >= sizeof record && signal_take(t, signals->set, &info)) {
        record = describe(&info);
        if (io_put(to, &record, sizeof record) != sizeof record)
            return total ? total : -EFAULT;
        total += sizeof record;
    }
    if (total)
        return total;
    return listen_to(signals, t->process) ? -EAGAIN : -ENOMEM;
}

static unsigned signals_poll(struct file *file)
{
    struct signal_file *signals = signal_file_of(file);
    if (!caller)
        return 0;
    struct task *t = current_task();
    if (!listen_to(signals, t->process))
        return POLLERR;
    return signal_pending(t) & signals->set ? POLLIN : 0;
}

static void signals_release(struct file *file)
{
    list_for_each(relay, &signal_file_of(file)->relays, struct relay, link)
        relay_free(relay);
}

static void signals_describe(struct file *file, struct text *out)
{
    text_printf(out, "sigmask:\t%016lx\n", signal_file_of(file)->set);
}

static const struct file_ops signals_ops = {
    .read = signals_read,
    .seek = seek_nowhere,
    .poll = signals_poll,
    .describe = signals_describe,
    .release = signals_release,
};

struct file *signalfd_new(sigmask set, int flags)
{
    struct signal_file *signals =
        event_file_new(sizeof *signals, &signals_ops, "[signalfd]", flags);
    if (!signals)
        return NULL;
    signals->set = set;
    return &signals->base.file;
}

int signalfd_change(struct file *file, sigmask set)
{
    if (file->ops != &signals_ops)
        return -EINVAL;
    signal_file_of(file)->set = set;
    wait_wake(file->queue, READABLE);
    return 0;
}
