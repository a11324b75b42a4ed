#include "vfs/overlay/contents.h"

#include <errno.h>
#include <unistd.h>

#include "vfs/core/version.h"
#include "vfs/overlay/memfd.h"
#include "vfs/stream/host_io.h"

/* How many memfds are tried, to free one descriptor. */
#define RETIRE_TRIES 4

/* Comes before bytes move or go, since guests may hold leases on where they are. */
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

int contents_copy_up(struct node *node, off_t keep)
{
    struct contents *contents = &node->contents;

    int fd = keep ? fresh_host_contents(node) : 0;
    off_t len = MIN(keep, node->inode.size);

    if (contents->copied || fd < 0)
        return MIN(fd, 0);

    bool lies_over = node_overlay(node)->writes_through && len >= (off_t)UNDERLAY_MIN &&
                     underlay_set(&contents->under, node->host, len);
    int error = lies_over ? 0 : descriptor_copy(fd, &contents->blocks, len);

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

int contents_resize(struct node *node, off_t size)
{
    struct contents *contents = &node->contents;
    int error = 0;

    if (size <= node->inode.size)
        outdate_place(node);
    underlay_cut(&contents->under, size);
    if (contents->memfd)
        error = memfd_resize(contents->memfd, size);
    else if (size <= node->inode.size)
        blocks_punch(&contents->blocks, size, UINT64_MAX);
    if (!error)
        node->inode.size = size;
    return error;
}

static long write_memfd(struct node *node, struct io *from, off_t offset, size_t len)
{
    off_t size = node->inode.size, end = offset + (off_t)len;
    int error = end > size ? contents_resize(node, end) : 0;

    if (error)
        return error;

    long moved = memfd_write(node->contents.memfd, from, offset, len);

    if (end > size && moved < (long)len)
        error = contents_resize(node, moved > 0 ? MAX(size, offset + moved) : size);
    return error ? error : moved;
}

long contents_write(struct node *node, struct io *from, off_t offset, size_t len)
{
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

    if (contents->memfd)
        return memfd_reserve(contents->memfd, start, end);

    outdate_place(node);

    int error = underlay_fill(&contents->under, &contents->blocks, start, end)
                    ?: blocks_reserve(&contents->blocks, start, end);

    if (error)
        blocks_punch(&contents->blocks, MAX(start, node->inode.size), end);
    return error;
}

int contents_punch(struct node *node, off_t start, off_t end)
{
    if (node->contents.memfd)
        return memfd_punch(node->contents.memfd, start, end);
    outdate_place(node);

    int error = underlay_absorb(&node->contents.under, &node->contents.blocks);

    if (!error)
        blocks_punch(&node->contents.blocks, start, end);
    return error;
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

/* Moves a file that is no longer mapped back to blocks. */
static bool retire(struct memfd *memfd)
{
    struct node *node = memfd->owner;

    if (descriptor_copy(memfd->fd, &node->contents.blocks, node->inode.size) < 0)
        return false;
    inode_outdate_both(&node->inode);
    memfd_free(TAKE(node->contents.memfd));
    return true;
}

static int move_to_memfd(struct node *node)
{
    struct contents *contents = &node->contents;

    for (int i = 0; i < RETIRE_TRIES; i++) {
        struct memfd *surplus = memfd_surplus();

        if (!surplus || retire(surplus))
            break;
    }

    inode_outdate_both(&node->inode);

    int error = underlay_absorb(&contents->under, &contents->blocks)
                    ?: memfd_from_blocks(&contents->blocks, node->inode.size, &contents->memfd);

    if (error)
        return error;
    contents->memfd->owner = node;
    return memfd_seal(contents->memfd, contents->seals);
}

int contents_backing(struct node *node, struct backing *out)
{
    struct contents *contents = &node->contents;
    int fd = host_contents(node);

    if (!contents->copied) {
        *out = (struct backing){.fd = fd, .id = node->host->id, .on_host = true};
        return MIN(fd, 0);
    }

    int error = contents->memfd ? 0 : move_to_memfd(node);

    if (error)
        return error;
    memfd_set_mapped(contents->memfd, contents->mappers);
    *out = (struct backing){.fd = contents->memfd->fd, .id = contents->memfd->id};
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
