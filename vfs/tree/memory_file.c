#include "vfs/tree/memory_file.h"

#include <errno.h>

#include "vfs/core/caller.h"
#include "vfs/core/path.h"
#include "vfs/overlay/contents.h"
#include "vfs/overlay/regular.h"

int memory_file_sealed(const char *name, mode_t mode, unsigned seals, struct file **out)
{
    static struct overlay *shared_memory;
    struct inode_spec spec = {.mode = S_IFREG | mode, .gid = caller ? caller->cred->fsgid : 0};

    if (!shared_memory && !(shared_memory = overlay_new(NULL)))
        return -ENOMEM;
    shared_memory->quota.off_disk = true;

    AUTO_NODE struct node *node = node_new(shared_memory, &spec);
    AUTO_DENTRY struct dentry *dentry = node ? dentry_unlinked(name, &node->inode) : NULL;

    if (!dentry)
        return -ENOMEM;
    dentry->deleted = true;
    node->contents.seals = seals;
    return regular_open(dentry, O_RDWR | OPEN_LARGEFILE, out);
}

int memory_file_new(const char *name, off_t size, struct file **out)
{
    int error = size < 0 ? -EINVAL : memory_file_sealed(name, ACCESSPERMS, F_SEAL_SEAL, out);

    if (!error)
        file_inode(*out)->size = size;
    return error;
}

int memory_file_holding(const char *name, const void *bytes, size_t len, struct dentry **out)
{
    AUTO_FILE struct file *file = NULL;
    struct io from = io_local((void *)bytes, len);

    if (memory_file_sealed(name, S_IRUSR | S_IRGRP | S_IROTH, F_SEAL_SEAL, &file) ||
        contents_write(dentry_node(file->dentry), &from, 0, len) != (long)len)
        return -ENOMEM;
    *out = dentry_get(file->dentry);
    return 0;
}
