#include "vfs/core/file_lease.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>

#include "base/call.h"
#include "base/heap.h"
#include "vfs/core/async.h"
#include "vfs/core/caller.h"
#include "vfs/core/version.h"

struct file_lease {
    struct close_hook hook; /* first, so that it converts to this */
    struct list link;
    struct file *file;
    int type;
    int due; /* what it must become; `type` unless it is being broken */
    struct timer timer;
    struct wait_queue broken;
};

static void change(struct file_lease *lease, int type)
{
    if (lease->due == lease->type || lease->due == type || type == F_UNLCK) {
        lease->due = type;
        timer_cancel(&lease->timer);
    }
    lease->type = type;
    wait_queue_close(&lease->broken);
    if (type != F_UNLCK)
        return;
    list_remove(&lease->link);
    list_remove(&lease->hook.link);
    heap_free(lease);
}

static void lease_closed(struct close_hook *hook)
{
    change(container_of(hook, struct file_lease, hook), F_UNLCK);
}

static void lease_expired(struct timer *timer)
{
    struct file_lease *lease = container_of(timer, struct file_lease, timer);

    change(lease, lease->due);
}

static bool is_contested(const struct inode *inode, const struct file *file, int type)
{
    list_for_each(lease, &inode->file_leases, struct file_lease, link) {
        if (lease->file != file && lease->due == F_UNLCK)
            return true;
    }
    return type == F_RDLCK ? inode->writers > 0 : inode->open_files > 1;
}

int file_lease_set(struct file *file, int fd, int type)
{
    struct inode *inode = file_inode(file);

    if (!S_ISREG(inode->mode) || !inode->open_files) /* its opens are not counted */
        return -EINVAL;
    if (caller->cred->fsuid != inode->uid && !caller_capable(CAP_LEASE))
        return -EACCES;
    if (type != F_RDLCK && type != F_WRLCK && type != F_UNLCK)
        return -EINVAL;

    struct file_lease *lease = (struct file_lease *)file_find_hook(file, lease_closed);

    if (type == F_UNLCK ? !lease : is_contested(inode, file, type))
        return -EAGAIN;
    if (lease) {
        change(lease, type);
        return 0;
    }

    inode_note_lock(inode);
    if (async_claim(file, fd) < 0 || !(lease = heap_new(struct file_lease)))
        return -ENOMEM;
    *lease = (struct file_lease){.file = file,
                                 .type = type,
                                 .due = type,
                                 .timer.fire = lease_expired,
                                 .hook.closed = lease_closed};
    list_append(&inode->file_leases, &lease->link);
    list_append(&file->close_hooks, &lease->hook.link);
    return 0;
}

int file_lease_get(struct file *file)
{
    const struct file_lease *lease = (struct file_lease *)file_find_hook(file, lease_closed);

    return lease ? lease->due : F_UNLCK;
}

int file_leases_break(struct inode *inode, bool to_write, bool nonblocking)
{
    struct file_lease *in_the_way = NULL;
    int due = to_write ? F_UNLCK : F_RDLCK;

    list_for_each(lease, &inode->file_leases, struct file_lease, link) {
        if (!to_write && lease->type != F_WRLCK)
            continue;
        in_the_way = lease;
        if (lease->due != F_UNLCK && lease->due != due) {
            lease->due = due;
            timer_arm(&lease->timer, time_now() + LEASE_BREAK_SECONDS * SECOND);
            async_signal(lease->file, POLL_MSG);
        }
    }
    if (!in_the_way)
        return 0;
    return nonblocking ? -EAGAIN : call_wait(&in_the_way->broken, WAIT_ANY);
}
