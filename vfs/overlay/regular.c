#include "vfs/overlay/regular.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <sys/inotify.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/heap.h"
#include "vfs/core/attributes.h"
#include "vfs/core/caller.h"
#include "vfs/core/file_lease.h"
#include "vfs/core/inotify.h"
#include "vfs/core/ioctl.h"
#include "vfs/core/pace.h"
#include "vfs/overlay/contents.h"
#include "vfs/overlay/data_lease.h"
#include "vfs/overlay/hooks.h"
#include "vfs/overlay/memfd.h"

#define WRITE_SEALS (F_SEAL_WRITE | F_SEAL_FUTURE_WRITE)
#define ALL_SEALS   (F_SEAL_SEAL | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_EXEC | WRITE_SEALS)
#define WHOLE_FILE  INT64_MAX

static struct node *file_node(const struct file *file)
{
    return dentry_node(file->dentry);
}

static long explained(const struct node *node, long result)
{
    return result < 0 ? quota_explain(&node_overlay(node)->quota, result) : result;
}

static int copy_up(struct dentry *dentry, off_t keep, bool appends)
{
    call_writeback(dentry_node(dentry), copy_up, dentry, keep, appends);
    return contents_copy_up(dentry_node(dentry), keep);
}

int regular_copy_ahead(struct dentry *dentry)
{
    int error = dentry_node(dentry)->contents.copied ? 0 : copy_up(dentry, WHOLE_FILE, false);

    if (!error)
        dentry_keep(dentry);
    return error;
}

/* Comes before each change of a file's bytes or size; `keep` of the present bytes matter. */
static int begin_change(struct dentry *dentry, off_t keep, bool appends)
{
    int error = copy_up(dentry, keep, appends);

    if (error)
        return error;
    dentry_change(dentry, CHANGE_CONTENTS);
    if ((dentry->inode->mode & (S_ISUID | S_ISGID)) && !caller_capable(CAP_FSETID))
        inode_drop_set_ids(dentry->inode);
    return 0;
}

static uint64_t size_limit(void)
{
    return caller ? process_hooks.caller_limit(RLIMIT_FSIZE) : RLIM_INFINITY;
}

static int exceed_size_limit(void)
{
    process_hooks.signal_caller(SIGXFSZ);
    return -EFBIG;
}

static int check_new_size(const struct node *node, off_t size)
{
    unsigned seals = node->contents.seals;

    if (size < node->inode.size)
        return seals & F_SEAL_SHRINK ? -EPERM : 0;
    if (size == node->inode.size)
        return 0;
    if (seals & F_SEAL_GROW)
        return -EPERM;
    return (uint64_t)size > size_limit() ? exceed_size_limit() : 0;
}

static long regular_read(struct file *file, struct io *to, off_t *pos)
{
    struct node *node = file_node(file);
    long moved = contents_read(node, to, *pos);

    if (moved > 0 || (moved == 0 && !node->inode.size))
        call_writeback(node, read, file->dentry);
    if (moved >= 0)
        file_accessed(file);
    if (moved > 0) {
        *pos += moved;
        pace_charge(moved);
        inotify_report(file->dentry, IN_ACCESS);
    }
    return moved;
}

/* How much of a write of `len` bytes the limits and seals allow. */
static long writable_len(const struct node *node, off_t offset, size_t len)
{
    uint64_t limit = size_limit();

    if ((uint64_t)offset >= limit)
        return exceed_size_limit();
    if (offset == INT64_MAX)
        return -EFBIG;
    len = MIN(len, MIN(limit, INT64_MAX) - offset);
    if ((node->contents.seals & WRITE_SEALS) ||
        ((node->contents.seals & F_SEAL_GROW) && offset + (off_t)len > node->inode.size))
        return -EPERM;
    return (long)len;
}

static long regular_write(struct file *file, struct io *from, off_t *pos)
{
    struct node *node = file_node(file);

    if (!from->left)
        return 0;

    bool appends = file->flags & O_APPEND;
    int error = appends ? contents_open(node)
                        : call_writeback(node, write_begin, file->dentry,
                                         MIN((uint64_t)*pos + from->left, INT64_MAX));

    if (error)
        return error;

    off_t offset = appends ? node->inode.size : *pos;
    long len = writable_len(node, offset, from->left);
    long moved = len < 0 ? len : begin_change(file->dentry, WHOLE_FILE, appends);

    if (moved == 0)
        moved = contents_write(node, from, offset, len);
    if (moved > 0) {
        *pos = offset + moved;
        pace_charge(moved);
        call_writeback(node, write_end, node, appends ? EDIT_APPEND : EDIT_WRITE, offset, *pos);
        inotify_report(file->dentry, IN_MODIFY);
    }
    return moved > 0 && (file->flags & O_DSYNC) ? dentry_sync(file->dentry) ?: moved
                                                : explained(node, moved);
}

static off_t regular_seek(struct file *file, off_t pos, off_t offset, int whence)
{
    struct node *node = file_node(file);

    int error = whence == SEEK_SET || whence == SEEK_CUR ? 0 : contents_open(node);

    if (error)
        return error;
    if (whence == SEEK_DATA || whence == SEEK_HOLE)
        return contents_seek(node, offset, whence);
    return seek_position(pos, offset, whence, node->inode.size);
}

static int regular_backing(struct file *file, bool shared_write, struct backing *out)
{
    struct node *node = file_node(file);
    int error = 0;

    call_writeback(node, read, file->dentry);
    if (shared_write && !(node->contents.seals & WRITE_SEALS)) {
        error = begin_change(file->dentry, WHOLE_FILE, false) ?: contents_backing(node, out);
        error = error ?: memfd_back_holes(node->contents.memfd);
        error = error ?: call_writeback(node, mkwrite, node);
        node->contents.stores_unseen |= !error;
    } else if (shared_write) {
        error = -EPERM;
    } else if (node->inode.writers && !node->contents.copied) {
        error = regular_copy_ahead(file->dentry);
    }
    if (error || (error = contents_backing(node, out)))
        return explained(node, error) == -ENOSPC ? -ENOMEM : error;
    file_accessed(file);
    return node->contents.memfd && !memfd_may_map(node->contents.memfd) ? -ENOMEM : 0;
}

static bool regular_lendable(struct file *file, struct backing *out)
{
    struct node *node = file_node(file);

    bool has_descriptor = node->contents.copied ? !!node->contents.memfd : !node->host->frozen;

    return has_descriptor && !inotify_watching(file->dentry) && contents_backing(node, out) == 0;
}

static int regular_seals(struct file *file, const unsigned *added)
{
    struct node *node = file_node(file);

    if (!added)
        return (int)node->contents.seals;
    if (*added & ~ALL_SEALS)
        return -EINVAL;
    if (node->contents.seals & F_SEAL_SEAL)
        return -EPERM;

    bool seals_program = (*added & F_SEAL_EXEC) && (node->inode.mode & EXECUTE_BITS);

    return contents_seal(node,
                         *added | (seals_program ? F_SEAL_SHRINK | F_SEAL_GROW | WRITE_SEALS : 0));
}

static void regular_release(struct file *file)
{
    if (file->lease)
        data_lease_set_credit(file, false);
    if (file_writable(file) && file_node(file)->contents.memfd)
        memfd_trim(file_node(file)->contents.memfd);
    file_node(file)->inode.writers -= file_writable(file);
    node_closed(file);
}

static const struct file_ops regular_ops = {
    .read = regular_read,
    .write = regular_write,
    .seek = regular_seek,
    .ioctl = stored_file_ioctl,
    .backing = regular_backing,
    .lendable = regular_lendable,
    .lease = data_lease_renew,
    .seals = regular_seals,
    .release = regular_release,
};

/* What opening or truncating must wait for or fail on: leases, running programs and mappings. */
static int admit(struct dentry *dentry, int flags)
{
    struct contents *contents = &dentry_node(dentry)->contents;
    bool writes = (flags & O_ACCMODE) != O_RDONLY || (flags & O_TRUNC);

    if (writes && contents->executors)
        return -ETXTBSY;

    int error = file_leases_break(dentry->inode, writes, flags & O_NONBLOCK);

    return !error && writes && contents->host_sharers ? process_hooks.remap_to_copy(dentry) : error;
}

int regular_truncate(struct dentry *dentry, off_t size, bool is_open)
{
    struct node *node = dentry_node(dentry);
    int error = (is_open ? 0 : admit(dentry, O_WRONLY)) ?: check_new_size(node, size) ?: call_writeback(node, write_begin, dentry, size);

    if (error || (error = begin_change(dentry, size, false) ?: contents_resize(node, size)))
        return (int)explained(node, error);
    call_writeback(node, write_end, node, EDIT_TRUNCATE, 0, size);
    inotify_report(dentry, IN_MODIFY);
    return 0;
}

int regular_open(struct dentry *dentry, int flags, struct file **out)
{
    struct node *node = dentry_node(dentry);
    int error = admit(dentry, flags);

    if (!error && !(flags & O_TRUNC))
        error = contents_open(node);
    if (!error && !(flags & O_TRUNC) && (flags & O_ACCMODE) != O_WRONLY)
        error = call_writeback(node, open, dentry);

    AUTO_FILE struct file *file = NULL;

    if (error || (error = file_new(sizeof *file, &regular_ops, dentry, flags, &file)))
        return error;
    node->inode.writers += file_writable(file);
    node_opened(file);
    if ((flags & O_TRUNC) && (error = regular_truncate(dentry, 0, true)))
        return error;
    *out = TAKE(file);
    return 0;
}

int regular_open_exec(struct dentry *dentry, struct file **out)
{
    /* A new program sees the host's files as they are now. */
    host_expire();
    /* memfd_create's own descriptor is no writer to Linux, or fexecve could not use it. */
    if (dentry_node(dentry)->inode.writers && (dentry->parent || dentry->is_root))
        return -ETXTBSY;
    return regular_open(dentry, O_RDONLY, out);
}

int regular_allocate(struct dentry *dentry, int mode, off_t start, off_t end)
{
    struct node *node = dentry_node(dentry);
    bool zeroes = mode & (FALLOC_FL_PUNCH_HOLE | FALLOC_FL_ZERO_RANGE);
    bool reserves = !(mode & FALLOC_FL_PUNCH_HOLE);

    if (zeroes && (node->contents.seals & WRITE_SEALS))
        return -EPERM;

    int error = reserves && end > node->inode.size ? check_new_size(node, end) : 0;

    if (!error && mode != FALLOC_FL_KEEP_SIZE)
        error = call_writeback(node, write_begin, dentry, end);
    if (!error)
        error = begin_change(dentry, WHOLE_FILE, false);
    if (!error && zeroes)
        error = contents_punch(node, start, end);
    if (!error && zeroes)
        call_writeback(node, write_end, node, EDIT_WRITE, start, MIN(end, node->inode.size));
    if (!error && reserves)
        error = contents_reserve(node, start, end);
    if (!error && !(mode & FALLOC_FL_KEEP_SIZE) && end > node->inode.size)
        error = contents_resize(node, end);
    if (!error && !(mode & FALLOC_FL_KEEP_SIZE))
        call_writeback(node, write_end, node, EDIT_EXTEND, 0, end);
    if (!error)
        inotify_report(dentry, IN_MODIFY);
    return (int)explained(node, error);
}
