/* A file that has an owner waits on its own queue, and turns wake-ups into signals. */
#include "vfs/core/async.h"

#include <errno.h>

#include "base/heap.h"
#include "vfs/core/caller.h"
#include "vfs/core/inode.h"
#include "vfs/core/inotify.h"
#include "vfs/core/ready.h"

struct async {
    struct close_hook hook; /* first, so that it converts to this */
    struct waiter waiter;
    struct file *file;
    struct async_owner owner;
};

static void async_closed(struct close_hook *hook)
{
    struct async *async = container_of(hook, struct async, hook);
    wait_remove(&async->waiter);
    heap_free(async);
}

static struct async *async_of(struct file *file)
{
    return (struct async *)file_find_hook(file, async_closed);
}

static void send_to_owner(struct async_owner owner, const siginfo_t *info)
{
    pid_t id = owner.who.pid;
    if (id && owner.who.type == F_OWNER_TID)
        process_hooks.signal_thread(id, info);
    else if (id)
        process_hooks.signal(owner.who.type == F_OWNER_PGRP ? -id : id, info);
}

void async_signal(struct file *file, int code)
{
    static const long bands[] = {
        [POLL_IN] = READABLE, [POLL_OUT] = WRITABLE | POLLWRBAND, [POLL_MSG] = READABLE | POLLMSG,
        [POLL_ERR] = POLLERR, [POLL_PRI] = POLLPRI | POLLRDBAND,  [POLL_HUP] = BROKEN,
    };
    struct async_owner owner = async_owner(file);
    siginfo_t info = {.si_signo = SIGIO, .si_code = SI_KERNEL};
    if (owner.signal) {
        info.si_signo = owner.signal;
        info.si_code = code;
        info.si_band = bands[code];
        info.si_fd = owner.fd;
    }
    send_to_owner(owner, &info);
}

static void async_woken(struct waiter *waiter, unsigned events)
{
    struct async *async = container_of(waiter, struct async, waiter);
    struct file *file = async->file;
    mode_t mode = file_inode(file)->mode;
    if (!(file->flags & O_ASYNC) || !async_possible(file))
        return;
    if (file_readable(file) && (events & (POLLIN | BROKEN))) {
        async_signal(file, POLL_IN);
    } else if (file_writable(file) && (events & (POLLOUT | BROKEN)) &&
               (file->awaits_room || S_ISFIFO(mode))) {
        file->awaits_room = false;
        async_signal(file, POLL_OUT);
    }
}

bool async_possible(const struct file *file)
{
    mode_t mode = file_inode(file)->mode;
    return (file->queue && (mode & S_IFMT) && !S_ISREG(mode)) || file_is_inotify(file);
}

struct async_owner async_owner(struct file *file)
{
    const struct async *async = async_of(file);
    return async ? async->owner : (struct async_owner){0};
}

int async_set_owner(struct file *file, struct async_owner owner)
{
    struct async *async = async_of(file);
    if (!async) {
        async = heap_new(struct async);
        if (!async)
            return -ENOMEM;
        async->file = file;
        file->awaits_room = false; /* there was nobody to tell */
        async->hook.closed = async_closed;
        async->waiter = (struct waiter){.events = WAIT_ANY, .wake = async_woken};
        list_prepend(&file->close_hooks, &async->hook.link);
        if (file->queue)
            wait_add(file->queue, &async->waiter);
        file_poll(file); /* a stream of the host is watched only once it has been polled */
    }
    async->owner = owner;
    return 0;
}

int async_claim(struct file *file, int fd)
{
    struct async_owner owner = async_owner(file);

    if (!owner.who.pid)
        owner.who = (struct f_owner_ex){.type = F_OWNER_PID, .pid = caller->ids->pid};
    owner.fd = fd;
    return async_set_owner(file, owner);
}

void async_signal_urgent(struct file *file)
{
    send_to_owner(async_owner(file), &(siginfo_t){.si_signo = SIGURG, .si_code = SI_KERNEL});
}
