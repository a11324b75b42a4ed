#include "sentry/task/pidfd.h"

#include <poll.h>

#include "vfs/core/event_file.h"
#include "vfs/core/fd_table.h"
#include <errno.h>

struct pidfd {
    struct event_file base;
    struct process *process; /* good while `waiter` is on its queue, which closes with it */
    struct waiter waiter;
};

static struct process *process_behind(const struct file *file)
{
    const struct pidfd *pidfd = container_of(file, struct pidfd, base.file);
    return list_linked(&pidfd->waiter.link) ? pidfd->process : NULL;
}

static unsigned pidfd_poll(struct file *file)
{
    const struct process *process = process_behind(file);
    if (!process)
        return POLLIN | POLLRDNORM | POLLHUP;
    return process->state == PROCESS_ZOMBIE ? POLLIN | POLLRDNORM : 0;
}

static void pidfd_release(struct file *file)
{
    wait_remove(&container_of(file, struct pidfd, base.file)->waiter);
}

static void pidfd_describe(struct file *file, struct text *out)
{
    const struct process *process = process_behind(file);
    pid_t pid = process ? process->ids.pid : -1;
    text_printf(out, "Pid:\t%d\nNSpid:\t%d\n", pid, pid);
}

static const struct file_ops pidfd_ops = {
    .poll = pidfd_poll, .describe = pidfd_describe, .release = pidfd_release};

static void process_changed(struct waiter *waiter, unsigned events)
{
    wait_wake(&container_of(waiter, struct pidfd, waiter)->base.queue, events);
}

int pidfd_create(struct process *process, int flags)
{
    struct pidfd *pidfd = event_file_new(sizeof *pidfd, &pidfd_ops, "[pidfd]", flags);
    if (!pidfd)
        return -ENOMEM;

    AUTO_FILE struct file *file = &pidfd->base.file;
    pidfd->process = process;
    pidfd->waiter = (struct waiter){.events = WAIT_ANY, .wake = process_changed};
    wait_add(&process->exited, &pidfd->waiter);
    return fd_install(caller->fds, file, true);
}

int pidfd_process(const struct file *file, struct process **out)
{
    if (!file || file->ops != &pidfd_ops)
        return -EBADF;
    *out = process_behind(file);
    return *out ? 0 : -ESRCH;
}
