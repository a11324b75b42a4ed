/* System V message queues. */
#include <limits.h>
#include <linux/capability.h>
#include <poll.h>
#include <string.h>
#include <sys/msg.h>

#include "base/heap.h"
#include "sentry/ipc/handlers.h"
#include "sentry/ipc/object.h"
#include "sentry/ipc/sysv.h"

struct message {
    struct list link;
    size_t len;
    long type; /* with `bytes`, the guest's struct msgbuf */
    char bytes[];
};

struct msg_queue {
    struct ipc_object object;
    struct list messages;
    struct wait_queue waiters;
};

static struct ipc_registry queues;

static struct msg_queue *queue_of(const struct ipc_object *object)
{
    return container_of(object, struct msg_queue, object);
}

static int queue_create(key_t key, uint64_t size, struct ipc_object **out)
{
    struct msg_queue *queue = heap_new(struct msg_queue);
    if (!queue)
        return -ENOMEM;
    queue->object.status.msg.msg_qbytes = MSG_QUEUE_BYTES;
    queue->object.changed = &queue->object.status.msg.msg_ctime;
    *out = &queue->object;
    return 0;
}

static void queue_free(struct ipc_object *object)
{
    struct msg_queue *queue = queue_of(object);

    list_for_each(message, &queue->messages, struct message, link)
        heap_free(message);
    wait_queue_close(&queue->waiters);
    ipc_free(&queues, object);
}

long sys_msgget(struct task *t, const union arg *a)
{
    return ipc_get(&queues, a[0].i, 0, a[1].i);
}

long sys_msgsnd(struct task *t, const union arg *a)
{
    long type;
    size_t len = a[2].ul;
    if (copy_in(&type, a[1].ptr, sizeof type))
        return -EFAULT;
    if (len > MSG_BYTES_MAX || type < 1)
        return -EINVAL;
    AUTO_FREE struct message *message = heap_alloc(sizeof *message + len);
    if (!message)
        return -ENOMEM;
    if (copy_in(message->bytes, guest_offset(a[1].ptr, sizeof type), len))
        return -EFAULT;

    struct ipc_object *object;
    int error = ipc_find(&queues, a[0].i, IPC_WRITE, &object);
    if (error)
        return error;
    struct msg_queue *queue = queue_of(object);
    struct msqid_ds *status = &object->status.msg;
    if (status->msg_cbytes + len > status->msg_qbytes || status->msg_qnum >= status->msg_qbytes)
        return a[3].i & IPC_NOWAIT ? -EAGAIN : call_wait_no_restart(&queue->waiters, POLLOUT);

    message->type = type;
    message->len = len;
    list_append(&queue->messages, &TAKE(message)->link);
    status->msg_qnum++;
    status->msg_cbytes += len;
    status->msg_lspid = t->process->ids.pid;
    status->msg_stime = ipc_time();
    wait_wake(&queue->waiters, POLLIN);
    return 0;
}

static struct message *choose_message(const struct msg_queue *queue, long type, int flags)
{
    struct message *lowest = NULL;
    long position = 0;
    list_for_each(message, &queue->messages, struct message, link) {
        if (flags & MSG_COPY) {
            if (position++ == type)
                return message;
        } else if (type < 0) {
            if (-message->type >= type && (!lowest || message->type < lowest->type))
                lowest = message;
        } else if (!type || (message->type == type) != !!(flags & MSG_EXCEPT)) {
            return message;
        }
    }
    return lowest;
}

long sys_msgrcv(struct task *t, const union arg *a)
{
    int flags = a[4].i;
    if (a[2].l < 0 || ((flags & MSG_COPY) && (flags & (MSG_EXCEPT | IPC_NOWAIT)) != IPC_NOWAIT))
        return -EINVAL;
    struct ipc_object *object;
    int error = ipc_find(&queues, a[0].i, IPC_READ, &object);
    if (error)
        return error;
    struct msg_queue *queue = queue_of(object);
    struct message *message = choose_message(queue, a[3].l, flags);
    if (!message)
        return flags & IPC_NOWAIT ? -ENOMSG : call_wait_no_restart(&queue->waiters, POLLIN);
    if (message->len > a[2].ul && !(flags & MSG_NOERROR))
        return -E2BIG;

    size_t len = MIN(message->len, a[2].ul);
    error = copy_out(a[1].ptr, &message->type, sizeof message->type + len);
    if (!(flags & MSG_COPY)) {
        struct msqid_ds *status = &object->status.msg;
        status->msg_qnum--;
        status->msg_cbytes -= message->len;
        status->msg_lrpid = t->process->ids.pid;
        status->msg_rtime = ipc_time();
        list_remove(&message->link);
        heap_free(message);
        wait_wake(&queue->waiters, POLLOUT);
    }
    return error ? error : (long)len;
}

static int report_info(bool totals, guest_ptr to)
{
    enum {
        HISTORIC_SEGMENT_BYTES = 16
    };
    uint64_t messages = 0, bytes = 0;
    for (const struct ipc_object *object = NULL; (object = ipc_next(&queues, object));) {
        messages += object->status.msg.msg_qnum;
        bytes += object->status.msg.msg_cbytes;
    }
    struct msginfo info;
    memset(&info, 0, sizeof info);
    info.msgmni = MSG_QUEUES_MAX;
    info.msgmax = MSG_BYTES_MAX;
    info.msgmnb = MSG_QUEUE_BYTES;
    info.msgssz = HISTORIC_SEGMENT_BYTES;
    info.msgseg = UINT16_MAX;
    info.msgpool = totals ? queues.count : MSG_QUEUES_MAX * (MSG_QUEUE_BYTES / (int)KIB);
    info.msgmap = totals ? (int)MIN(messages, INT_MAX) : MSG_QUEUE_BYTES;
    info.msgtql = totals ? (int)MIN(bytes, INT_MAX) : MSG_QUEUE_BYTES;
    return copy_out(to, &info, sizeof info);
}

static int reconfigure(int id, guest_ptr from)
{
    struct msqid_ds wanted;
    struct ipc_object *object;
    int error = copy_in(&wanted, from, sizeof wanted) ?: ipc_find_owned(&queues, id, &object);
    if (error)
        return error;
    if (wanted.msg_qbytes > MSG_QUEUE_BYTES && !cred_capable(caller->cred, CAP_SYS_RESOURCE))
        return -EPERM;
    error = ipc_set_owner(object, &wanted.msg_perm);
    if (error)
        return error;
    object->status.msg.msg_qbytes = wanted.msg_qbytes;
    wait_wake(&queue_of(object)->waiters, WAIT_ANY);
    return 0;
}

static struct ipc_registry queues = {
    .slots = (struct ipc_object *[MSG_QUEUES_MAX]){0},
    .capacity = MSG_QUEUES_MAX,
    .stat_command = MSG_STAT,
    .status_bytes = sizeof(struct msqid_ds),
    .create = queue_create,
    .put_info = report_info,
    .remove = queue_free,
};

long sys_msgctl(struct task *t, const union arg *a)
{
    return a[0].i >= 0 && a[1].i == IPC_SET ? reconfigure(a[0].i, a[2].ptr)
                                            : ipc_control(&queues, a[0].i, a[1].i, a[2].ptr);
}

void msg_show(struct text *out)
{
    text_printf(out, "%10s %10s %5s %11s %10s %5s %5s %5s %5s %5s %5s %10s %10s %10s\n", "key",
                "msqid", "perms", "cbytes", "qnum", "lspid", "lrpid", "uid", "gid", "cuid", "cgid",
                "stime", "rtime", "ctime");
    for (const struct ipc_object *object = NULL; (object = ipc_next(&queues, object));) {
        const struct msqid_ds *status = &object->status.msg;
        ipc_show_name(object, out);
        text_printf(out, "  %10lu %10lu %5d %5d", status->msg_cbytes, status->msg_qnum,
                    status->msg_lspid, status->msg_lrpid);
        ipc_show_owners(object, out);
        text_printf(out, " %10ld %10ld %10ld\n", status->msg_stime, status->msg_rtime,
                    status->msg_ctime);
    }
}
