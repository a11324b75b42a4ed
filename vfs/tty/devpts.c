/* The names of terminals: /dev/tty, /dev/ptmx and /dev/pts. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/sysmacros.h>

#include "base/heap.h"
#include "vfs/core/path.h"
#include "vfs/tree/tree.h"
#include "vfs/tty/tty.h"

#define TERMINAL_MAX 1024
#define SLAVE_MAJOR  136
#define DEV_TTY      makedev(5, 0)
#define DEV_PTMX     makedev(5, 2)
#define TTY_GROUP    5

static const struct termios2 default_modes = {
    .c_iflag = ICRNL | IXON,
    .c_oflag = OPOST | ONLCR,
    .c_cflag = B38400 | CS8 | CREAD,
    .c_lflag = ISIG | ICANON | ECHO | ECHOE | ECHOK | ECHOCTL | ECHOKE | IEXTEN,
    .c_cc = {[VINTR] = CINTR,
             [VQUIT] = CQUIT,
             [VERASE] = CERASE,
             [VKILL] = CKILL,
             [VEOF] = CEOF,
             [VMIN] = 1,
             [VSTART] = CSTART,
             [VSTOP] = CSTOP,
             [VSUSP] = CSUSP,
             [VREPRINT] = CREPRINT,
             [VDISCARD] = CDISCARD,
             [VWERASE] = CWERASE,
             [VLNEXT] = CLNEXT},
    .c_ispeed = 38400,
    .c_ospeed = 38400,
};

static struct filesystem devpts = {"devpts", DEVPTS_SUPER_MAGIC, .synthetic = true};
static struct inode root, multiplexer;
static struct path mount_point;
static struct list terminals; /* by index */

static void tty_release(struct inode *inode)
{
    struct tty *tty = container_of(inode, struct tty, inode);
    list_remove(&tty->link);
    wait_queue_close(&tty->queue);
    wait_queue_close(&tty->far_queue);
    ring_release(&tty->typed);
    ring_release(&tty->output);
}

static const struct inode_ops node_ops = {.release = tty_release};

int tty_new(const struct tty_driver *driver, struct tty **out)
{
    struct list *before = &terminals;
    unsigned index = 0;
    list_for_each(other, &terminals, struct tty, link) {
        if (other->index != index)
            break;
        before = &other->link;
        index++;
    }
    if (index == TERMINAL_MAX)
        return -ENOSPC;
    struct tty *tty = heap_new(struct tty);
    if (!tty)
        return -ENOMEM;
    inode_init(&tty->inode, &node_ops, &devpts, S_IFCHR | 0620);
    tty->inode.gid = TTY_GROUP;
    tty->inode.rdev = makedev(SLAVE_MAJOR, index);
    tty->index = index;
    (void)snprintf(tty->name, sizeof tty->name, "%u", index);
    tty->driver = driver;
    tty->modes = default_modes;
    tty->typed.capacity = TTY_OUTPUT_BYTES;
    list_insert_after(before, &tty->link);
    *out = tty;
    return 0;
}

struct tty *tty_of_session(pid_t sid)
{
    list_for_each(tty, &terminals, struct tty, link)
        if (tty->session == sid)
            return tty;
    return NULL;
}

int tty_open_by_name(struct tty *tty, int flags, struct file **out)
{
    AUTO_PATH struct path found = {0};
    int err =
        path_lookup(mount_point, tty->name, 0, &found) ?: slave_open(tty, found.dentry, flags, out);
    if (!err)
        (*out)->mount = found.mount;
    return err;
}

int terminal_open(struct dentry *dentry, int flags, struct file **out)
{
    dev_t rdev = dentry_inode(dentry)->rdev;
    if (rdev == DEV_PTMX)
        return master_open(dentry, flags, out);
    list_for_each(tty, &terminals, struct tty, link)
        if (rdev == DEV_TTY ? tty_controls_caller(tty) : rdev == tty->inode.rdev)
            return slave_open(tty, dentry, flags, out);
    return -ENXIO;
}

static int root_lookup(struct dentry *dir, const char *name, bool to_change, struct dentry **out)
{
    if (strcmp(name, "ptmx") == 0)
        return dentry_splice(dir, name, inode_get(&multiplexer), out);
    list_for_each(tty, &terminals, struct tty, link)
        if (tty->inode.nlink && strcmp(name, tty->name) == 0)
            return dentry_splice(dir, name, inode_get(&tty->inode), out);
    return -ENOENT;
}

/* Lists one entry, unless the listing is past it. False if the sink is full. */
static bool emit(struct dir_sink *sink, off_t *pos, off_t at, const char *name,
                 const struct inode *inode)
{
    if (*pos > at)
        return true;
    if (!sink->emit(sink, name, strlen(name), inode->ino, IFTODT(inode->mode), at + 1))
        return false;
    *pos = at + 1;
    return true;
}

static int root_list(struct file *file, struct dir_sink *sink, off_t *pos)
{
    if (!emit(sink, pos, 0, ".", &root) || !emit(sink, pos, 1, "..", &root) ||
        !emit(sink, pos, 2, "ptmx", &multiplexer))
        return 0;
    list_for_each(tty, &terminals, struct tty, link)
        if (tty->inode.nlink && !emit(sink, pos, 3 + (off_t)tty->index, tty->name, &tty->inode))
            break;
    return 0;
}

static off_t root_seek(struct file *file, off_t pos, off_t offset, int whence)
{
    return whence == SEEK_END ? -EINVAL : seek_position(pos, offset, whence, 0);
}

static int root_open(struct dentry *dentry, int flags, struct file **out)
{
    static const struct file_ops ops = {.list = root_list, .seek = root_seek};
    return file_new(sizeof **out, &ops, dentry, flags, out);
}

int terminals_mount(void)
{
    static const struct inode_ops root_ops = {.lookup = root_lookup, .open = root_open}, no_ops;
    inode_init(&root, &root_ops, &devpts, S_IFDIR | 0755);
    inode_init(&multiplexer, &no_ops, &devpts, S_IFCHR | 0666);
    root.nlink = 2;
    multiplexer.rdev = DEV_PTMX;

    return tree_add_device("/dev/tty", DEV_TTY) ?: tree_add_device("/dev/ptmx", DEV_PTMX) ?: mount_inode("/dev/pts", inode_get(&root)) ?: path_lookup(FROM_CWD, "/dev/pts", 0, &mount_point);
}
