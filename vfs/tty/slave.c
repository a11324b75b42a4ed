/* An open terminal, as its programs see it. */
#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>

#include "base/call.h"
#include "base/heap.h"
#include "vfs/core/ready.h"
#include "vfs/tty/tty.h"

/* The file has a reference to it, since its own inode may be /dev/tty's. */
static struct tty *tty_of(struct file *file)
{
    return container_of(file->queue, struct tty, queue);
}

static long slave_read(struct file *file, struct io *to, off_t *pos)
{
    struct tty *tty = tty_of(file);
    if (tty->hung_up)
        return current_call->retried ? -EIO : 0;
    int err = tty_check_foreground(tty, SIGTTIN);
    return err ? err : tty_read(tty, to, file->flags & O_NONBLOCK);
}

static long slave_write(struct file *file, struct io *from, off_t *pos)
{
    struct tty *tty = tty_of(file);
    if (tty->hung_up)
        return -EIO;
    int err = TTY_LFLAG(tty, TOSTOP) && !from->done ? tty_check_foreground(tty, SIGTTOU) : 0;
    return err ? err : tty_write(tty, from);
}

static unsigned slave_poll(struct file *file)
{
    struct tty *tty = tty_of(file);
    if (tty->hung_up)
        return READABLE | WRITABLE | BROKEN;
    return (tty_readable(tty) ? READABLE : 0) | (tty_writable(tty) ? WRITABLE : 0);
}

static long slave_ioctl(struct file *file, unsigned request, guest_ptr arg)
{
    struct tty *tty = tty_of(file);
    if (tty->hung_up)
        return request == TIOCSPGRP ? -ENOTTY : -EIO;
    if (request != FIONREAD)
        return tty_ioctl(tty, file, request, arg);
    bool fetches = tty->driver->input_wanted && !tty_input_count(tty) && tty_readable(tty);
    return (fetches ? tty->driver->input_wanted(tty, TTY_INPUT_BYTES) : 0)
               ?: copy_out_int(arg, (int)tty_input_count(tty));
}

static void slave_release(struct file *file)
{
    struct tty *tty = tty_of(file);
    if (!--tty->slave_count) {
        tty->slaves_gone = true;
        wait_wake(&tty->far_queue, WAIT_ANY);
    }
    inode_put(&tty->inode);
}

static const struct file_ops slave_ops = {
    .read = slave_read,
    .write = slave_write,
    .poll = slave_poll,
    .ioctl = slave_ioctl,
    .release = slave_release,
};

pid_t terminal_foreground(struct file *file)
{
    if (is_master(file))
        return 0;
    return file->ops == &slave_ops ? tty_of(file)->foreground : -ENOTTY;
}

int slave_open(struct tty *tty, struct dentry *dentry, int flags, struct file **out)
{
    if (tty->locked || tty->hung_up)
        return -EIO;
    if (tty->exclusive && caller && !cred_capable(caller->cred, CAP_SYS_ADMIN))
        return -EBUSY;
    if (file_new(sizeof **out, &slave_ops, dentry, flags & ~O_NOCTTY, out))
        return -ENOMEM;
    (*out)->queue = &tty->queue;
    inode_get(&tty->inode);
    tty->slave_count++;
    tty->slaves_gone = false;
    /* A session leader that has no terminal gets the first free one that it opens for reading. */
    if (caller && !(flags & O_NOCTTY) && file_readable(*out))
        tty_make_controlling(tty, *out, false);
    return 0;
}
