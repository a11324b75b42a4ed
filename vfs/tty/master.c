/* The far side of a pseudo-terminal, as /dev/ptmx gives it. */
#include <errno.h>
#include <fcntl.h>

#include "base/heap.h"
#include "vfs/core/fd_table.h"
#include "vfs/core/ready.h"
#include "vfs/tty/tty.h"

struct tty *master_tty(struct file *file)
{
    return container_of(file->queue, struct tty, far_queue);
}

static long master_read(struct file *file, struct io *to, off_t *pos)
{
    struct tty *tty = master_tty(file);
    long header = 0;
    if (!to->left)
        return 0;
    if (!tty->packet_status && !ring_used(&tty->output))
        return tty->slaves_gone ? -EIO : -EAGAIN;
    if (tty->packet_mode) {
        header = io_put(to, &tty->packet_status, 1);
        bool status_only = tty->packet_status != TIOCPKT_DATA;
        tty->packet_status = TIOCPKT_DATA;
        if (header < 0 || status_only || !to->left)
            return header;
    }
    long count = ring_read(&tty->output, to, to->left);
    wait_wake(&tty->queue, WRITABLE);
    return count < 0 ? count : header + count;
}

static long master_write(struct file *file, struct io *from, off_t *pos)
{
    struct tty *tty = master_tty(file);
    if (!from->left)
        return 0;
    if (!ring_space(&tty->typed))
        return -EAGAIN;
    long count = ring_write(&tty->typed, from, from->left);
    tty_process_typed(tty);
    return count;
}

static unsigned master_poll(struct file *file)
{
    struct tty *tty = master_tty(file);
    return (ring_used(&tty->output) ? READABLE : 0) |
           (tty->packet_status ? READABLE | POLLPRI : 0) |
           (ring_space(&tty->typed) ? WRITABLE : 0) | (tty->slaves_gone ? POLLHUP : 0);
}

static int open_peer(struct tty *tty, int flags)
{
    AUTO_FILE struct file *slave = NULL;
    int err = tty_open_by_name(tty, flags & (O_ACCMODE | O_NOCTTY | O_NONBLOCK), &slave);
    return err ? err : fd_install(caller->fds, slave, flags & O_CLOEXEC);
}

static int set_switch(bool *setting, guest_ptr arg)
{
    int value;
    if (copy_in(&value, arg, sizeof value))
        return -EFAULT;
    *setting = value;
    return 0;
}

static long master_ioctl(struct file *file, unsigned request, guest_ptr arg)
{
    struct tty *tty = master_tty(file);
    int value = (int)arg.raw;
    switch (request) {
    case TIOCGPTN:
        return copy_out(arg, &tty->index, sizeof tty->index);
    case TIOCGPTPEER:
        return open_peer(tty, value);
    case TIOCSPTLCK:
        return set_switch(&tty->locked, arg);
    case TIOCGPTLCK:
        return copy_out_int(arg, tty->locked);
    case TIOCPKT:
        value = set_switch(&tty->packet_mode, arg);
        if (!tty->packet_mode)
            tty->packet_status = TIOCPKT_DATA;
        return value;
    case TIOCGPKT:
        return copy_out_int(arg, tty->packet_mode);
    case FIONREAD:
        return copy_out_int(arg, (int)ring_used(&tty->output));
    case TIOCSIG:
        if (value != SIGINT && value != SIGQUIT && value != SIGTSTP)
            return -EINVAL;
        tty_signal_foreground(tty, value);
        return 0;
    default:
        return tty_ioctl(tty, file, request, arg);
    }
}

static void master_release(struct file *file)
{
    struct tty *tty = master_tty(file);
    tty_hang_up(tty);
    tty->inode.nlink = 0;
    inode_put(&tty->inode);
}

static const struct file_ops master_ops = {
    .read = master_read,
    .write = master_write,
    .poll = master_poll,
    .ioctl = master_ioctl,
    .release = master_release,
};

static void wake_master(struct tty *tty)
{
    wait_wake(&tty->far_queue, READABLE);
}

static const struct tty_driver master_driver = {.output_queued = wake_master};

bool is_master(const struct file *file)
{
    return file->ops == &master_ops;
}

bool tty_has_master(const struct tty *tty)
{
    return tty->driver == &master_driver;
}

int master_open(struct dentry *dentry, int flags, struct file **out)
{
    struct tty *tty;
    int err = tty_new(&master_driver, &tty);
    if (err)
        return err;
    tty->locked = true;
    if ((err = file_new(sizeof **out, &master_ops, dentry, flags & ~O_NOCTTY, out)))
        inode_put(&tty->inode);
    else
        (*out)->queue = &tty->far_queue;
    return err;
}
