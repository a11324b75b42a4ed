#include "sentry/task/pidfd.h"

#include <fcntl.h>
#include <poll.h>

#include "base/heap.h"
#include "vfs/core/dentry.h"
#include "vfs/core/fd_table.h"
#include <errno.h>

struct pidfd {
    struct file file;
    struct process *process; /* good while `waiter` is on its queue, which closes with it */
    struct waiter waiter;
    struct wait_queue queue;
};

static struct process *process_behind(const struct file *file)
{
    const struct pidfd *pidfd = container_of(file, struct pidfd, file);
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
    struct pidfd *pidfd = container_of(file, struct pidfd, file);
    wait_remove(&pidfd->waiter);
    wait_queue_close(&pidfd->queue);
    heap_free(pidfd);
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
    wait_wake(&container_of(waiter, struct pidfd, waiter)->queue, events);
}

int pidfd_create(struct process *process, int flags)
{
    struct pidfd *pidfd = heap_new(struct pidfd);
    struct dentry *dentry = pidfd ? dentry_anonymous("[pidfd]", 0600) : NULL;
    if (!dentry) {
        heap_free(pidfd);
        return -ENOMEM;
    }
    AUTO_FILE struct file *file = &pidfd->file;
    file_init(file, &pidfd_ops, dentry, O_RDWR | flags);
    file->queue = &pidfd->queue;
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
