#include "vfs/overlay/contents.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "vfs/core/version.h"
#include "vfs/data/copy.h"
#include "vfs/overlay/memfd.h"
#include "vfs/overlay/placement.h"
#include "vfs/stream/host_io.h"

/* Comes before bytes move or go, or the room ahead of them: guests may hold leases on both. */
static void outdate_place(struct node *node)
{
    inode_outdate(&node->inode, ASPECT_TERMS);
}

void contents_follow_host(struct node *node)
{
    const struct host_file *host = node->host;
    struct inode *inode = &node->inode;

    /* Times that the guest has set stand until the host writes again. */
    if (inode->size == host->size &&
        timespec_to_nanos(node->contents.host_mtime) == timespec_to_nanos(host->mtime))
        return;
    inode_outdate_both(inode);
    inode->size = host->size;
    inode->mtime = node->contents.host_mtime = host->mtime;
    inode->ctime = host->ctime;
}

static int restore_backup(struct node *node)
{
    off_t size = backup_restore(&node->host->backup, &node->contents.blocks);

    if (size < 0) {
        blocks_release(&node->contents.blocks);
        return (int)size;
    }
    inode_outdate_both(&node->inode);
    node->inode.size = size;
    node->contents.copied = true;
    backup_release(&node->host->backup);
    return 0;
}

/*
 * The host's descriptor, or -errno. But if the bytes are in memory, as they will be if the host has
 * lost them and they have a backup, 0.
 */
static int host_contents(struct node *node)
{
    if (node->contents.copied)
        return 0;

    int fd = host_descriptor(node->host);

    if (fd < 0 && fd != -ENFILE && node->host->backup.bytes)
        return restore_backup(node);
    contents_follow_host(node);
    return fd;
}

bool contents_are_live(const struct node *node)
{
    return !node_overlay(node)->host.public_only && !node->host->packed && !node->host->frozen;
}

/* host_contents, with the size as it is now. */
static int fresh_host_contents(struct node *node)
{
    if (!node->contents.copied && node->host->fd >= 0 && contents_are_live(node))
        host_refresh(node->host);
    return host_contents(node);
}

int contents_open(struct node *node)
{
    int fd = fresh_host_contents(node);

    return MIN(fd, 0);
}

void contents_shed(struct node *node)
{
    inode_outdate_both(&node->inode);
    contents_release(node);
    node->contents.copied = node->contents.stands_in = false;
    node->contents.host_mtime = node->host->mtime;
    node->inode.size = node->host->size;
}

static int copy_from_host(struct node *node, int fd, off_t len)
{
    struct contents *contents = &node->contents;

    if (!placement_is_large(node, MIN(len, node->host->blocks * S_BLKSIZE)))
        return descriptor_copy(fd, &contents->blocks, len);

    /* Making room for another descriptor may close this one. */
    int own = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    int error = own < 0 ? -ENFILE
                        : memfd_from_descriptor(own, len, contents->blocks.quota, &contents->memfd);

    if (error == -ENFILE)
        error = descriptor_copy(own < 0 ? fd : own, &contents->blocks, len);
    close(own);
    if (contents->memfd) {
        contents->memfd->owner = node;
        memfd_set_mapped(contents->memfd, contents->mappers);
    }
    return error;
}

int contents_copy_up(struct node *node, off_t keep)
{
    struct contents *contents = &node->contents;

    int fd = keep ? fresh_host_contents(node) : 0;
    off_t len = MIN(keep, node->inode.size);

    if (contents->copied || fd < 0)
        return MIN(fd, 0);

    bool lies_over = node_overlay(node)->writes_through && len >= (off_t)UNDERLAY_MIN &&
                     underlay_set(&contents->under, node->host, len);
    int error = lies_over ? 0 : copy_from_host(node, fd, len);

    if (error)
        return error;
    inode_outdate_both(&node->inode);
    contents->copied = true;
    return 0;
}

/* Whatever the host has is read, and if that belies the size, the size is taken anew. */
static long read_live(struct node *node, int fd, struct io *to, off_t offset)
{
    size_t expected = MIN(to->left, (size_t)MAX(node->inode.size - offset, 0));
    long moved = host_file_read(fd, to, &offset, MIN(to->left, (size_t)(INT64_MAX - offset)));

    if (moved >= 0 && (size_t)moved != expected) {
        host_refresh(node->host);
        contents_follow_host(node);
    }
    return moved;
}

long contents_read(struct node *node, struct io *to, off_t offset)
{
    struct contents *contents = &node->contents;
    int fd = host_contents(node);

    if (fd < 0)
        return fd;
    if (!contents->copied && contents_are_live(node))
        return read_live(node, fd, to, offset);
    if (offset >= node->inode.size)
        return 0;

    size_t len = MIN(to->left, (size_t)(node->inode.size - offset));

    if (!contents->copied || contents->memfd)
        return host_file_read(contents->memfd ? contents->memfd->fd : fd, to, &offset, len);
    if (contents->under.file)
        return underlay_read(&contents->under, &contents->blocks, to, offset, len);
    return blocks_read(&contents->blocks, to, offset, len);
}

static int resize(struct node *node, off_t size, bool is_written)
{
    struct contents *contents = &node->contents;
    int error = 0;

    if (size <= node->inode.size)
        outdate_place(node);
    underlay_cut(&contents->under, size);
    if (contents->memfd && contents->memfd->spilled && !size && !contents->mappers)
        memfd_free(TAKE(contents->memfd));
    if (contents->memfd)
        error = memfd_resize(contents->memfd, size, is_written);
    else if (size <= node->inode.size)
        blocks_cut(&contents->blocks, size, UINT64_MAX);
    if (!error)
        node->inode.size = size;
    return error;
}

int contents_resize(struct node *node, off_t size)
{
    if (node->contents.memfd && size > node->inode.size)
        placement_grow(node, size - node->inode.size);
    return resize(node, size, false);
}

static long write_memfd(struct node *node, struct io *from, off_t offset, size_t len)
{
    struct memfd *memfd = node->contents.memfd;
    off_t size = node->inode.size, end = offset + (off_t)len;
    bool resizes = end > size && !memfd_is_append(memfd, offset);
    int error = resizes ? resize(node, end, offset <= size) : 0;

    if (error)
        return error;

    long moved = memfd_write(memfd, from, offset, len);

    node->inode.size = (off_t)memfd->size;
    if (resizes && moved < (long)len)
        error = resize(node, moved > 0 ? MAX(size, offset + moved) : size, true);
    return error ? error : moved;
}

long contents_write(struct node *node, struct io *from, off_t offset, size_t len)
{
    placement_grow(node, len);
    if (node->contents.memfd)
        return write_memfd(node, from, offset, len);

    /* A small file's one block moves when it has to widen. */
    const struct block *first = blocks_at(&node->contents.blocks, 0);

    if (first && first->capacity < MIN(offset + len, BLOCK_BYTES))
        outdate_place(node);

    long moved =
        underlay_fill(&node->contents.under, &node->contents.blocks, offset, offset + (off_t)len)
            ?: blocks_write(&node->contents.blocks, from, offset, len);

    if (moved > 0)
        node->inode.size = MAX(node->inode.size, offset + moved);
    return moved;
}

int contents_reserve(struct node *node, off_t start, off_t end)
{
    struct contents *contents = &node->contents;

    placement_grow(node, end - start);
    outdate_place(node);
    if (contents->memfd)
        return memfd_reserve(contents->memfd, start, end);

    int error = underlay_fill(&contents->under, &contents->blocks, start, end)
                    ?: blocks_reserve(&contents->blocks, start, end);

    if (error && end > node->inode.size)
        blocks_cut(&contents->blocks, MAX(start, node->inode.size), end);
    return error;
}

int contents_punch(struct node *node, off_t start, off_t end)
{
    outdate_place(node);
    if (node->contents.memfd)
        return memfd_punch(node->contents.memfd, start, end);
    return underlay_absorb(&node->contents.under, &node->contents.blocks)
               ?: blocks_punch(&node->contents.blocks, start, end);
}

off_t contents_seek(struct node *node, off_t offset, int whence)
{
    struct contents *contents = &node->contents;
    int fd = contents->memfd ? contents->memfd->fd : host_contents(node);
    uint64_t size = node->inode.size;

    if (fd < 0)
        return fd;
    if ((uint64_t)offset >= size)
        return -ENXIO;
    if (contents->copied && !contents->memfd) {
        if (whence == SEEK_HOLE)
            return (off_t)MIN(blocks_next_hole(&contents->blocks, MAX(offset, contents->under.len)),
                              size);
        if (offset < contents->under.len)
            return offset;

        uint64_t data = blocks_next_data(&contents->blocks, offset);

        return data < size ? (off_t)data : -ENXIO;
    }
    offset = lseek(fd, offset, whence);
    return offset < 0 ? -errno : offset;
}

blkcnt_t contents_sectors(const struct node *node)
{
    const struct contents *contents = &node->contents;

    if (!contents->copied)
        return node->host->blocks;
    if (contents->memfd)
        memfd_count_faults(contents->memfd);

    uint64_t bytes =
        contents->memfd ? contents->memfd->charged : contents->blocks.page_count * PAGE_BYTES;

    return (blkcnt_t)(MAX(bytes, page_up(contents->under.len)) / S_BLKSIZE);
}

void contents_count_mapping(struct node *node, int delta)
{
    struct contents *contents = &node->contents;

    contents->mappers += delta;
    if (contents->memfd && contents->mappers <= 1)
        memfd_set_mapped(contents->memfd, contents->mappers);
}

int contents_backing(struct node *node, struct backing *out)
{
    struct contents *contents = &node->contents;
    int fd = host_contents(node);

    if (!contents->copied) {
        *out = (struct backing){.fd = fd, .id = node->host->id, .on_host = true};
        return MIN(fd, 0);
    }

    int error = contents->memfd ? 0 : placement_own_file(node);

    if (error)
        return error;
    memfd_set_mapped(contents->memfd, contents->mappers);
    *out = (struct backing){
        .fd = contents->memfd->fd, .id = contents->memfd->id, .spilled = contents->memfd->spilled};
    return 0;
}

int contents_seal(struct node *node, unsigned seals)
{
    struct contents *contents = &node->contents;
    int error = contents->memfd ? memfd_seal(contents->memfd, seals) : 0;

    outdate_place(node);
    if (!error)
        contents->seals |= seals;
    return error;
}

void contents_release(struct node *node)
{
    if (node->contents.memfd)
        memfd_free(TAKE(node->contents.memfd));
    underlay_cut(&node->contents.under, 0);
    blocks_release(&node->contents.blocks);
}
