/* POSIX message queues. Their names are in no mounted file system. */
#include "sentry/ipc/mqueue.h"

#include <fcntl.h>
#include <limits.h>
#include <mqueue.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/heap.h"
#include "netstack-shim/netlink/netlink.h"
#include "sentry/ipc/handlers.h"
#include "sentry/time/clock.h"
#include "vfs/core/dentry.h"

#define MQUEUE_MAGIC     0x19800202
#define PRIORITY_LIMIT   32768
#define MESSAGE_OVERHEAD 96 /* what Linux adds to each message for RLIMIT_MSGQUEUE */
#define STATUS_BYTES     80

/* libc's SIGEV_THREAD: the kernel returns a cookie on a netlink socket, its last byte changed. */
enum {
    COOKIE_BYTES = 32,
    COOKIE_WOKEN = 1,
    COOKIE_REMOVED = 2,
};

struct queued_message {
    struct list link;
    unsigned priority;
    size_t len;
    char bytes[];
};

struct notification {
    pid_t owner; /* 0 if there is none */
    const struct file *registered_on;
    int method, signal;
    union sigval value;
    struct file *socket; /* owned, or NULL */
    char cookie[COOKIE_BYTES];
};

struct mqueue {
    struct inode inode; /* its name holds one reference */
    struct list link;
    char name[NAME_MAX + 1];
    uid_t charged_user;
    struct list messages; /* by falling priority, then by age */
    struct mq_attr attr;  /* without the flags, which are each descriptor's own */
    size_t bytes;
    struct wait_queue changed, receivers;
    struct notification notification;
};

/* Those that have lost their names too. */
static struct list all_queues;

static struct mqueue *queue_of(const struct file *file)
{
    return container_of(file_inode(file), struct mqueue, inode);
}

static void end_notification(struct mqueue *queue, char reason)
{
    struct notification *notification = &queue->notification;
    if (notification->socket) {
        notification->cookie[COOKIE_BYTES - 1] = reason;
        netlink_deliver(socket_from_file(notification->socket), notification->cookie, COOKIE_BYTES);
        file_put(notification->socket);
    }
    *notification = (struct notification){0};
}

static void notify(const struct task *sender, struct mqueue *queue)
{
    const struct notification *notification = &queue->notification;
    struct process *owner = process_find(notification->owner);
    if (owner && notification->method == SIGEV_SIGNAL && notification->signal) {
        siginfo_t info = signal_info_from(sender, notification->signal, SI_MESGQ);
        info.si_value = notification->value;
        signal_process(owner, &info);
    }
    end_notification(queue, COOKIE_WOKEN);
}

static void queue_release(struct inode *inode)
{
    struct mqueue *queue = container_of(inode, struct mqueue, inode);
    list_for_each(message, &queue->messages, struct queued_message, link)
        heap_free(message);
    wait_queue_close(&queue->changed);
    wait_queue_close(&queue->receivers);
    list_remove(&queue->link);
}

static long read_status(struct file *file, struct io *to, off_t *pos)
{
    const struct mqueue *queue = queue_of(file);
    const struct notification *notification = &queue->notification;
    char line[STATUS_BYTES];
    int len =
        snprintf(line, sizeof line, "QSIZE:%-10zu NOTIFY:%-5d SIGNO:%-5d NOTIFY_PID:%-6d\n",
                 queue->bytes, notification->method, notification->signal, notification->owner);
    long count = *pos < len ? io_put(to, line + *pos, len - *pos) : 0;
    *pos += MAX(count, 0);
    return count;
}

static unsigned poll_queue(struct file *file)
{
    const struct mqueue *queue = queue_of(file);
    return (queue->attr.mq_curmsgs ? POLLIN | POLLRDNORM : 0) |
           (queue->attr.mq_curmsgs < queue->attr.mq_maxmsg ? POLLOUT | POLLWRNORM : 0);
}

static void descriptor_release(struct file *file)
{
    if (queue_of(file)->notification.registered_on == file)
        end_notification(queue_of(file), COOKIE_REMOVED);
}

static const struct file_ops descriptor_ops = {
    .read = read_status,
    .seek = seek_by_size,
    .poll = poll_queue,
    .release = descriptor_release,
};

static uint64_t queue_cost(const struct mq_attr *shape)
{
    return shape->mq_maxmsg * (shape->mq_msgsize + MESSAGE_OVERHEAD);
}

static int check_room(const struct task *t, const struct mq_attr *shape)
{
    size_t count = 0;
    uint64_t cost = 0;
    list_for_each(queue, &all_queues, struct mqueue, link) {
        count++;
        if (queue->charged_user == t->caller.cred->uid)
            cost += queue_cost(&queue->attr);
    }
    if (count >= MQUEUE_QUEUES_MAX)
        return -ENOSPC;
    if (shape->mq_maxmsg <= 0 || shape->mq_maxmsg > MQUEUE_MESSAGES_MAX || shape->mq_msgsize <= 0 ||
        shape->mq_msgsize > MQUEUE_BYTES_MAX)
        return -EINVAL;
    cost += queue_cost(shape);
    return cost > t->process->limits[RLIMIT_MSGQUEUE].rlim_cur ? -EMFILE : 0;
}

static int queue_new(const struct task *t, const char *name, mode_t mode,
                     const struct mq_attr *shape, struct mqueue **out)
{
    static const struct inode_ops ops = {.release = queue_release};
    static struct filesystem fs = {.type = "mqueue", .magic = MQUEUE_MAGIC};

    int error = check_room(t, shape);
    if (error)
        return error;
    struct mqueue *queue = heap_new(struct mqueue);
    if (!queue)
        return -ENOMEM;
    inode_init(&queue->inode, &ops, &fs, S_IFREG | (mode & ALLPERMS & ~t->caller.fs->umask));
    queue->inode.size = STATUS_BYTES;
    memcpy(queue->name, name, strlen(name) + 1);
    queue->charged_user = t->caller.cred->uid;
    queue->attr.mq_maxmsg = shape->mq_maxmsg;
    queue->attr.mq_msgsize = shape->mq_msgsize;
    list_append(&all_queues, &queue->link);
    *out = queue;
    return 0;
}

/* Reads a name, which libc has stripped of its slash, and finds its queue or NULL. */
static int find_by_name(guest_ptr from, char name[PATH_MAX], struct mqueue **out)
{
    long len = copy_string_in(name, from, PATH_MAX);
    if (len <= 0)
        return len ? (int)len : -ENOENT;
    if (strchr(name, '/') || strcmp(name, ".") == 0 || strcmp(name, "..") == 0)
        return -EACCES;
    if (len > NAME_MAX)
        return -ENAMETOOLONG;
    *out = NULL;
    list_for_each(queue, &all_queues, struct mqueue, link) {
        if (queue->inode.nlink && strcmp(queue->name, name) == 0)
            *out = queue;
    }
    return 0;
}

static int check_reopening(struct mqueue *queue, int flags)
{
    static const int access[] = {[O_RDONLY] = R_OK, [O_WRONLY] = W_OK, [O_RDWR] = R_OK | W_OK};
    if ((flags & O_CREAT) && (flags & O_EXCL))
        return -EEXIST;
    if ((flags & O_ACCMODE) == O_ACCMODE)
        return -EINVAL;
    return inode_permission(&queue->inode, access[flags & O_ACCMODE]);
}

static int open_descriptor(struct task *t, struct mqueue *queue, int flags)
{
    AUTO_DENTRY struct dentry *dentry = dentry_unlinked(queue->name, &queue->inode);
    AUTO_FILE struct file *file = NULL;
    if (!dentry ||
        file_new(sizeof *file, &descriptor_ops, dentry, flags & (O_ACCMODE | O_NONBLOCK), &file))
        return -ENOMEM;
    file->queue = &queue->changed;
    return fd_install(t->caller.fds, file, true);
}

long sys_mq_open(struct task *t, const union arg *a)
{
    int flags = a[1].i;
    struct mq_attr shape = {.mq_maxmsg = MQUEUE_MESSAGES_MAX, .mq_msgsize = MQUEUE_BYTES_MAX};
    if (copy_optional_in(&shape, a[3].ptr, sizeof shape))
        return -EFAULT;
    char name[PATH_MAX];
    struct mqueue *queue;
    int error = find_by_name(a[0].ptr, name, &queue);
    int fd = error ? error : fd_find_free(t->caller.fds, 0);
    if (fd < 0)
        return fd;

    if (queue)
        error = check_reopening(queue, flags);
    else
        error = flags & O_CREAT ? queue_new(t, name, a[2].u, &shape, &queue) : -ENOENT;
    return error ? error : open_descriptor(t, queue, flags);
}

long sys_mq_unlink(struct task *t, const union arg *a)
{
    char name[PATH_MAX];
    struct mqueue *queue;
    int error = find_by_name(a[0].ptr, name, &queue);
    if (error || !queue)
        return error ? error : -ENOENT;
    if (!caller_owns(&queue->inode))
        return -EPERM;
    queue->inode.nlink = 0;
    inode_put(&queue->inode);
    return 0;
}

static struct file *pin_descriptor(struct task *t, int fd)
{
    struct file *file = task_pin_file(t, 0, fd);
    return file && file->ops == &descriptor_ops ? file : NULL;
}

/* `deadline` is on the real-time clock. */
static int wait_until(const struct file *file, struct wait_queue *queue, unsigned events,
                      nanos deadline)
{
    if (file->flags & O_NONBLOCK)
        return -EAGAIN;
    if (deadline != NEVER) {
        nanos left = deadline - time_real();
        if (left <= 0)
            return -ETIMEDOUT;
        current_call->deadline = time_add(time_now(), left);
    }
    return call_wait(queue, events);
}

static void enqueue(const struct task *sender, struct mqueue *queue, struct queued_message *message)
{
    struct list *after = &queue->messages;
    list_for_each(earlier, &queue->messages, struct queued_message, link) {
        if (earlier->priority >= message->priority)
            after = &earlier->link;
    }
    list_insert_after(after, &message->link);
    queue->bytes += message->len;
    if (queue->attr.mq_curmsgs++ == 0 && queue->notification.owner &&
        list_empty(&queue->receivers.waiters))
        notify(sender, queue);
    wait_wake(&queue->receivers, POLLIN);
    wait_wake(&queue->changed, POLLIN | POLLRDNORM);
}

long sys_mq_timedsend(struct task *t, const union arg *a)
{
    nanos deadline = timeout_copy_in(a[4].ptr);
    if (deadline < 0 || a[3].u >= PRIORITY_LIMIT)
        return deadline < 0 ? deadline : -EINVAL;
    const struct file *file = pin_descriptor(t, a[0].i);
    if (!file || !file_writable(file))
        return -EBADF;
    struct mqueue *queue = queue_of(file);
    if (a[2].ul > (uint64_t)queue->attr.mq_msgsize)
        return -EMSGSIZE;

    AUTO_FREE struct queued_message *message = heap_alloc(sizeof *message + a[2].ul);
    if (!message)
        return -ENOMEM;
    if (copy_in(message->bytes, a[1].ptr, a[2].ul))
        return -EFAULT;
    if (queue->attr.mq_curmsgs == queue->attr.mq_maxmsg)
        return wait_until(file, &queue->changed, POLLOUT, deadline);
    message->len = a[2].ul;
    message->priority = a[3].u;
    enqueue(t, queue, TAKE(message));
    return 0;
}

long sys_mq_timedreceive(struct task *t, const union arg *a)
{
    nanos deadline = timeout_copy_in(a[4].ptr);
    if (deadline < 0)
        return deadline;
    const struct file *file = pin_descriptor(t, a[0].i);
    if (!file || !file_readable(file))
        return -EBADF;
    struct mqueue *queue = queue_of(file);
    if (a[2].ul < (uint64_t)queue->attr.mq_msgsize)
        return -EMSGSIZE;
    AUTO_FREE struct queued_message *message =
        list_first(&queue->messages, struct queued_message, link);
    if (!message)
        return wait_until(file, &queue->receivers, POLLIN, deadline);

    list_remove(&message->link);
    queue->attr.mq_curmsgs--;
    queue->bytes -= message->len;
    wait_wake(&queue->changed, POLLOUT | POLLWRNORM);
    if (copy_optional_out(a[3].ptr, &message->priority, sizeof message->priority))
        return -EFAULT;
    return copy_out(a[1].ptr, message->bytes, message->len) ? -EFAULT : (long)message->len;
}

/* Leaves `socket` borrowed. */
static int read_notification(const struct task *t, guest_ptr from, struct notification *out)
{
    struct sigevent event;
    if (copy_in(&event, from, sizeof event))
        return -EFAULT;
    out->method = event.sigev_notify;
    out->value = event.sigev_value;
    if (out->method == SIGEV_SIGNAL) {
        out->signal = event.sigev_signo;
        return (unsigned)out->signal > SIGNAL_MAX ? -EINVAL : 0;
    }
    if (out->method != SIGEV_THREAD)
        return out->method == SIGEV_NONE ? 0 : -EINVAL;

    if (copy_in(out->cookie, (guest_ptr){(uintptr_t)event.sigev_value.sival_ptr}, COOKIE_BYTES))
        return -EFAULT;
    out->socket = fd_lookup(t->caller.fds, event.sigev_signo);
    if (!out->socket)
        return -EBADF;
    const struct socket *socket = socket_from_file(out->socket);
    if (!socket)
        return -ENOTSOCK;
    return socket->domain == AF_NETLINK ? 0 : -EINVAL;
}

long sys_mq_notify(struct task *t, const union arg *a)
{
    struct notification wanted = {.owner = t->process->ids.pid};
    int error = a[1].ptr.raw ? read_notification(t, a[1].ptr, &wanted) : 0;
    if (error)
        return error;
    wanted.registered_on = pin_descriptor(t, a[0].i);
    if (!wanted.registered_on)
        return -EBADF;

    struct mqueue *queue = queue_of(wanted.registered_on);
    const struct process *owner = process_find(queue->notification.owner);
    bool abandoned = !owner || owner->state == PROCESS_ZOMBIE;
    if (abandoned || (!a[1].ptr.raw && owner == t->process))
        end_notification(queue, COOKIE_REMOVED);
    if (!a[1].ptr.raw)
        return 0;
    if (!abandoned)
        return -EBUSY;
    if (wanted.socket)
        file_get(wanted.socket);
    queue->notification = wanted;
    return 0;
}

long sys_mq_getsetattr(struct task *t, const union arg *a)
{
    struct mq_attr wanted = {0};
    if (copy_optional_in(&wanted, a[1].ptr, sizeof wanted))
        return -EFAULT;
    if (wanted.mq_flags & ~O_NONBLOCK)
        return -EINVAL;
    struct file *file = pin_descriptor(t, a[0].i);
    if (!file)
        return -EBADF;

    struct mq_attr old = queue_of(file)->attr;
    old.mq_flags = file->flags & O_NONBLOCK;
    if (a[1].ptr.raw)
        file->flags = (file->flags & ~O_NONBLOCK) | (int)wanted.mq_flags;
    return copy_optional_out(a[2].ptr, &old, sizeof old);
}
