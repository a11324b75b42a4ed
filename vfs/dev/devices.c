/* /dev. No device here is the host's. */
#include "vfs/dev/devices.h"

#include <errno.h>
#include <linux/random.h>
#include <sys/sysmacros.h>

#include "vfs/core/event_file.h"
#include "vfs/core/ready.h"
#include "vfs/core/special.h"
#include "vfs/tree/tree.h"
#include "vfs/tty/terminal.h"

#define MEMORY_MAJOR 1
#define ENTROPY_BITS 256 /* what Linux reports once its generator is seeded */

static long read_nothing(struct file *file, struct io *to, off_t *pos)
{
    return 0;
}

static long read_zeroes(struct file *file, struct io *to, off_t *pos)
{
    return io_put_zeroes(to, to->left);
}

static long read_random(struct file *file, struct io *to, off_t *pos)
{
    return io_put_random(to);
}

static long write_away(struct file *file, struct io *from, off_t *pos)
{
    size_t len = from->left;
    io_seek(from, from->done + len);
    return (long)len;
}

/* The bytes add nothing to the generator, but the first must be there. */
static long write_random(struct file *file, struct io *from, off_t *pos)
{
    long first = from->left ? io_get(from, &(char){0}, 1) : 0;
    return first < 0 ? first : first + write_away(file, from, pos);
}

static long write_no_space(struct file *file, struct io *from, off_t *pos)
{
    return -ENOSPC;
}

static long random_ioctl(struct file *file, unsigned request, guest_ptr arg)
{
    if (request == RNDGETENTCNT)
        return copy_out_int(arg, ENTROPY_BITS);
    return _IOC_TYPE(request) == _IOC_TYPE(RNDGETENTCNT) ? -EPERM : -EINVAL;
}

static unsigned random_poll(struct file *file)
{
    return READABLE;
}

static const struct memory_device {
    const char *path;
    unsigned minor;
    struct file_ops ops;
} memory_devices[] = {
    {"/dev/null", 3, {.read = read_nothing, .write = write_away, .seek = seek_nowhere}},
    {"/dev/zero", 5, {.read = read_zeroes, .write = write_away, .seek = seek_nowhere}},
    {"/dev/full", 7, {.read = read_zeroes, .write = write_no_space, .seek = seek_nowhere}},
    {"/dev/random",
     8,
     {.read = read_random,
      .write = write_random,
      .ioctl = random_ioctl,
      .poll = random_poll,
      .seek = seek_nowhere}},
    {"/dev/urandom",
     9,
     {.read = read_random, .write = write_random, .ioctl = random_ioctl, .seek = seek_nowhere}},
};

static const struct {
    const char *path, *target;
} links[] = {
    {"/dev/fd", "/proc/self/fd"},
    {"/dev/stdin", "/proc/self/fd/0"},
    {"/dev/stdout", "/proc/self/fd/1"},
    {"/dev/stderr", "/proc/self/fd/2"},
};

static const struct memory_device *find_memory_device(dev_t rdev)
{
    for (size_t i = 0; i < ARRAY_SIZE(memory_devices); i++)
        if (rdev == makedev(MEMORY_MAJOR, memory_devices[i].minor))
            return &memory_devices[i];
    return NULL;
}

const char *memory_device_path(dev_t rdev)
{
    const struct memory_device *device = find_memory_device(rdev);
    return device ? device->path : NULL;
}

int device_open(struct dentry *dentry, int flags, struct file **out)
{
    static struct wait_queue never_woken;
    const struct memory_device *device = find_memory_device(dentry_inode(dentry)->rdev);
    if (!device)
        return terminal_open(dentry, flags, out);
    if (file_new(sizeof **out, &device->ops, dentry, flags, out))
        return -ENOMEM;
    (*out)->queue = device->ops.poll ? &never_woken : NULL;
    return 0;
}

int devices_mount(void)
{
    int err = mount_memory("/dev", 0755, 0);
    for (size_t i = 0; i < ARRAY_SIZE(memory_devices) && !err; i++)
        err =
            tree_add_device(memory_devices[i].path, makedev(MEMORY_MAJOR, memory_devices[i].minor));
    for (size_t i = 0; i < ARRAY_SIZE(links) && !err; i++)
        err = tree_add_symlink(links[i].path, links[i].target);
    return err ?: terminals_mount() ?: mount_memory("/dev/shm", S_ISVTX | 0777, 0);
}
