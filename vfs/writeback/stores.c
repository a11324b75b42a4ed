#include "vfs/writeback/stores.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/heap.h"
#include "vfs/overlay/contents.h"

/* A block that has none of these has never held data. */
struct block_hashes {
    RB_ENTRY(block_hashes) by_start;
    off_t start;
    uint64_t pages[BLOCK_BYTES / PAGE_BYTES];
};

static int compare_starts(const struct block_hashes *a, const struct block_hashes *b)
{
    return (a->start > b->start) - (a->start < b->start);
}

RB_GENERATE_INTERNAL(hash_tree, block_hashes, by_start, compare_starts,
                     __attribute__((unused)) static)

/* Zeroes at the end do not count, so a page keeps its hash as the file grows, and a hole's is 0. */
static uint64_t hash_page(const char *bytes, size_t len)
{
    static const char zeroes[64];

    while (len >= sizeof zeroes && memcmp(bytes + len - sizeof zeroes, zeroes, sizeof zeroes) == 0)
        len -= sizeof zeroes;
    while (len && !bytes[len - 1])
        len--;
    return len ? XXH3_64bits(bytes, len) : 0;
}

/* Those of the block that holds `offset`, or else the next that there are. */
static struct block_hashes *hashes_from(struct node *node, off_t offset)
{
    struct block_hashes key = {.start = (off_t)align_down(offset, BLOCK_BYTES)};

    return RB_NFIND(hash_tree, &node->writeback->page_hashes, &key);
}

/* The same, but made if need be. NULL without memory. */
static struct block_hashes *hashes_at(struct node *node, off_t offset)
{
    struct block_hashes *hashes = hashes_from(node, offset);

    if ((!hashes || hashes->start > offset) && (hashes = heap_new(struct block_hashes))) {
        hashes->start = (off_t)align_down(offset, BLOCK_BYTES);
        RB_INSERT(hash_tree, &node->writeback->page_hashes, hashes);
    }
    return hashes;
}

typedef int page_visitor(struct node *node, off_t page, uint64_t old, uint64_t hash);

static int rehash_block(struct node *node, struct block_hashes *hashes, page_visitor *visit)
{
    static char chunk[BLOCK_BYTES];
    struct io to = io_local(chunk, sizeof chunk);
    off_t len = MIN((off_t)sizeof chunk, node->inode.size - hashes->start);
    int error = contents_read(node, &to, hashes->start) == len ? 0 : -EIO;

    for (off_t at = 0; !error && at < len; at += PAGE_BYTES) {
        uint64_t *hash = &hashes->pages[at / PAGE_BYTES], old = *hash;

        *hash = hash_page(chunk + at, MIN(len - at, (off_t)PAGE_BYTES));
        error = visit ? visit(node, hashes->start + at, old, *hash) : 0;
    }
    return error;
}

/* Hashes each page that has or had data anew, and shows the outcome to `visit`, if there is one. */
static int rehash(struct node *node, page_visitor *visit)
{
    for (uint64_t start = 0; start < (uint64_t)node->inode.size; start += BLOCK_BYTES) {
        const struct block_hashes *known = hashes_from(node, (off_t)start);
        off_t data = contents_seek(node, (off_t)start, SEEK_DATA);

        if (data < 0 && data != -ENXIO)
            return (int)data;
        data = MIN(data < 0 ? INT64_MAX : data, known ? known->start : INT64_MAX);
        if (data >= node->inode.size)
            break;

        struct block_hashes *hashes = hashes_at(node, data);
        int error = hashes ? rehash_block(node, hashes, visit) : -ENOMEM;

        if (error)
            return error;
        start = hashes->start;
    }
    return 0;
}

int stores_watch(struct node *node)
{
    return writeback_of(node)->flusher && !node->contents.stores_unseen ? rehash(node, NULL) : 0;
}

/* Whatever was edited goes as a whole page too, for stores_sent to hash. */
static int note_page(struct node *node, off_t page, uint64_t old, uint64_t hash)
{
    struct edits *edits = &node->writeback->edits;
    const struct range *next = edits_after(edits, page);
    off_t end = MIN(page + (off_t)PAGE_BYTES, node->inode.size - edits->tail);
    bool was_cut = edits->truncated && end > edits->cut && hash;

    if (hash == old && !was_cut && !(next && next->start < end))
        return 0;
    if (edits_prepare())
        return -ENOMEM;
    edits_write(edits, page, end);
    return 0;
}

int stores_collect(struct node *node)
{
    return writeback_of(node)->flusher && node->contents.stores_unseen ? rehash(node, note_page)
                                                                       : 0;
}

void stores_sent(struct node *node, off_t offset, const char *bytes, size_t len)
{
    if (!writeback_of(node)->flusher || !node->contents.stores_unseen)
        return;
    for (size_t done = 0; done < len; done += PAGE_BYTES) {
        off_t at = offset + (off_t)done;
        struct block_hashes *hashes = hashes_at(node, at);

        if (hashes)
            hashes->pages[at % BLOCK_BYTES / PAGE_BYTES] =
                hash_page(bytes + done, MIN(len - done, PAGE_BYTES));
    }
}

void stores_release(struct node *node)
{
    for (struct block_hashes *hashes; (hashes = RB_ROOT(&node->writeback->page_hashes));)
        heap_free(RB_REMOVE(hash_tree, &node->writeback->page_hashes, hashes));
}
