#include "vfs/core/event_file.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>

#include "base/heap.h"
#include "vfs/core/dentry.h"

struct filesystem anonymous_inodes = {.type = "anon_inodefs", .magic = ANON_INODE_FS_MAGIC};

void *event_file_new(size_t size, const struct file_ops *ops, const char *label, int flags)
{
    AUTO_DENTRY struct dentry *dentry = dentry_anonymous(&anonymous_inodes, label, 0600);
    struct file *file;
    if (!dentry || file_new(size, ops, dentry, O_RDWR | (flags & O_NONBLOCK), &file))
        return NULL;
    file->queue = &container_of(file, struct event_file, file)->queue;
    file->owns_queue = true;
    return file;
}

off_t seek_nowhere(struct file *file, off_t pos, off_t offset, int whence)
{
    return 0;
}

long put_counter(struct io *to, uint64_t value)
{
    return io_put(to, &value, sizeof value) == sizeof value ? (long)sizeof value : -EFAULT;
}
