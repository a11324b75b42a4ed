#include "vfs/events/eventfd.h"

#include <errno.h>
#include <sys/eventfd.h>

#include "vfs/core/event_file.h"
#include "vfs/core/ready.h"

#define COUNT_MAX (UINT64_MAX - 1)

struct counter {
    struct event_file base;
    uint64_t count;
    bool semaphore;
};

static struct counter *counter_of(struct file *file)
{
    return container_of(file, struct counter, base.file);
}

static long counter_read(struct file *file, struct io *to, off_t *pos)
{
    struct counter *counter = counter_of(file);
    if (to->left < sizeof counter->count)
        return -EINVAL;
    if (!counter->count)
        return -EAGAIN;
    uint64_t taken = counter->semaphore ? 1 : counter->count;
    counter->count -= taken;
    wait_wake(file->queue, WRITABLE);
    return put_counter(to, taken);
}

static long counter_write(struct file *file, struct io *from, off_t *pos)
{
    struct counter *counter = counter_of(file);
    size_t start = from->done;
    uint64_t added;
    if (from->left != sizeof added)
        return -EINVAL;
    if (io_get(from, &added, sizeof added) != sizeof added)
        return -EFAULT;
    if (added > COUNT_MAX - counter->count) {
        io_seek(from, start);
        return added > COUNT_MAX ? -EINVAL : -EAGAIN;
    }
    counter->count += added;
    wait_wake(file->queue, READABLE);
    return sizeof added;
}

static unsigned counter_poll(struct file *file)
{
    uint64_t count = counter_of(file)->count;
    return (count ? POLLIN : 0) | (count < COUNT_MAX ? POLLOUT : 0);
}

static void counter_describe(struct file *file, struct text *out)
{
    text_printf(out, "eventfd-count: %16lx\n", counter_of(file)->count);
}

static const struct file_ops counter_ops = {
    .read = counter_read,
    .write = counter_write,
    .seek = seek_nowhere,
    .poll = counter_poll,
    .describe = counter_describe,
};

struct file *eventfd_new(unsigned count, int flags)
{
    struct counter *counter = event_file_new(sizeof *counter, &counter_ops, "[eventfd]", flags);
    if (!counter)
        return NULL;
    counter->count = count;
    counter->semaphore = flags & EFD_SEMAPHORE;
    return &counter->base.file;
}

bool is_eventfd(const struct file *file)
{
    return file->ops == &counter_ops;
}

void eventfd_signal(struct file *file)
{
    counter_of(file)->count += counter_of(file)->count < COUNT_MAX;
    wait_wake(file->queue, READABLE);
}
