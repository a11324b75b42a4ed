#include "vfs/writeback/stores.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/account.h"
#include "base/heap.h"
#include "vfs/core/version.h"
#include "vfs/overlay/contents.h"

/*
 * A hash tells only that a page has changed, and a copy which of its bytes. Copies are kept of the
 * start of each file, in up to a 32nd of the memory. Each run of bytes costs the host a write.
 */
#define COPIED_PER_FILE ((off_t)MIB)
#define COPIES_MAX      (32 * MIB)
#define PAGE_RUNS_MAX   128

/* A file's times were set when it was mapped. They stand for stores that follow this soon. */
#define TIMES_LIFE SECOND

/* A block that has none of these has never held data. */
struct block_hashes {
    RB_ENTRY(block_hashes) by_start;
    off_t start;
    uint64_t pages[BLOCK_BYTES / PAGE_BYTES];
    char *copy; /* of the whole block, which then counts instead; or NULL */
};

static uint64_t copied_bytes;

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

/* A header is where several runs store side by side, so in a home it cannot do without one. */
static bool needs_copy(const struct node *node, off_t start)
{
    return start == 0 && node_overlay(node)->host.is_home;
}

static char *new_copy(const struct node *node, off_t start)
{
    bool fits = start < COPIED_PER_FILE && quota_memory_room() > COPIED_PER_FILE &&
                copied_bytes < MIN(account_limit(ACCOUNT_MEMORY) / 32, COPIES_MAX);
    char *copy = fits || needs_copy(node, start) ? heap_alloc(BLOCK_BYTES) : NULL;

    copied_bytes += copy ? BLOCK_BYTES : 0;
    return copy;
}

/* The same, but made if need be. NULL without memory. */
static struct block_hashes *hashes_at(struct node *node, off_t offset)
{
    struct block_hashes *hashes = hashes_from(node, offset);

    if ((!hashes || hashes->start > offset) && (hashes = heap_new(struct block_hashes))) {
        hashes->start = (off_t)align_down(offset, BLOCK_BYTES);
        hashes->copy = new_copy(node, hashes->start);
        if (!hashes->copy && needs_copy(node, hashes->start)) {
            heap_free(hashes);
            return NULL;
        }
        RB_INSERT(hash_tree, &node->writeback->page_hashes, hashes);
    }
    return hashes;
}

/* A page, as the guest has it now. */
struct page {
    struct node *node;
    off_t start;
    size_t len;
    const char *bytes;
    uint64_t *hash;
    char *copy; /* or NULL */
};

typedef int page_visitor(const struct page *page, void *context);

static int visit_block(struct node *node, struct block_hashes *hashes, page_visitor *visit,
                       void *context)
{
    static char chunk[BLOCK_BYTES];
    struct io to = io_local(chunk, sizeof chunk);
    off_t len = MIN((off_t)sizeof chunk, node->inode.size - hashes->start);
    int error = contents_read(node, &to, hashes->start) == len ? 0 : -EIO;

    for (off_t at = 0; !error && at < len; at += PAGE_BYTES)
        error = visit(&(struct page){node, hashes->start + at, MIN(len - at, (off_t)PAGE_BYTES),
                                     chunk + at, &hashes->pages[at / PAGE_BYTES],
                                     hashes->copy ? hashes->copy + at : NULL},
                      context);
    return error;
}

/* Visits each page that has or had data, or has some in the file `other`, unless that is -1. */
static int visit_pages(struct node *node, int other, page_visitor *visit, void *context)
{
    for (uint64_t start = 0; start < (uint64_t)node->inode.size; start += BLOCK_BYTES) {
        const struct block_hashes *known = hashes_from(node, (off_t)start);
        off_t data = contents_seek(node, (off_t)start, SEEK_DATA);
        off_t others = other < 0 ? -1 : lseek(other, (off_t)start, SEEK_DATA);

        if (data < 0 && data != -ENXIO)
            return (int)data;
        data = MIN(data < 0 ? INT64_MAX : data, known ? known->start : INT64_MAX);
        data = MIN(data, others < 0 ? INT64_MAX : others);
        if (data >= node->inode.size)
            break;

        struct block_hashes *hashes = hashes_at(node, data);
        int error = hashes ? visit_block(node, hashes, visit, context) : -ENOMEM;

        if (error)
            return error;
        start = hashes->start;
    }
    return 0;
}

static int remember_page(const struct page *page, void *context)
{
    if (page->copy)
        memcpy(page->copy, page->bytes, page->len);
    else
        *page->hash = hash_page(page->bytes, page->len);
    return 0;
}

int stores_watch(struct node *node)
{
    if (!writeback_of(node)->flusher || node->contents.stores_unseen)
        return 0;
    stores_release(node);
    return visit_pages(node, -1, remember_page, NULL);
}

/* Moves `*at` to the next run of bytes in which the two differ. Returns its length, or 0. */
static size_t next_run(const char *a, const char *b, size_t len, size_t *at)
{
    size_t end;

    while (*at < len && a[*at] == b[*at])
        ++*at;
    for (end = *at; end < len && a[end] != b[end];)
        end++;
    return end - *at;
}

static int note_range(const struct page *page, size_t at, size_t len)
{
    struct edits *edits = &page->node->writeback->edits;

    if (edits_prepare())
        return -ENOMEM;
    edits_write(edits, page->start + (off_t)at,
                MIN(page->start + (off_t)(at + len), page->node->inode.size - edits->tail));
    return 0;
}

static int note_runs(const struct page *page)
{
    size_t runs = 0;
    int error = 0;

    for (size_t at = 0, len; !error && (len = next_run(page->bytes, page->copy, page->len, &at));
         at += len) {
        if (++runs > PAGE_RUNS_MAX)
            len = page->len - at;
        error = note_range(page, at, len);
    }
    return error ?: remember_page(page, NULL);
}

static int note_page(const struct page *page, void *context)
{
    const struct edits *edits = &page->node->writeback->edits;
    const struct range *next = edits_after(edits, page->start);
    off_t end = page->start + (off_t)page->len;
    uint64_t old = *page->hash;
    bool *found = context;

    if (page->copy) {
        bool differs = memcmp(page->bytes, page->copy, page->len);

        *found |= differs;
        return differs ? note_runs(page) : 0;
    }
    remember_page(page, NULL);
    *found |= *page->hash != old;

    /* Whatever was edited goes as a whole page too, for stores_sent to hash. */
    bool was_cut = edits->truncated && end > edits->cut && *page->hash;

    return *page->hash != old || was_cut || (next && next->start < end)
               ? note_range(page, 0, page->len)
               : 0;
}

/* From here on the host's file has nothing. */
static void forget_from(struct node *node, off_t cut)
{
    for (struct block_hashes *hashes = hashes_from(node, cut); hashes;
         hashes = RB_NEXT(hash_tree, NULL, hashes)) {
        size_t kept = MAX(cut - hashes->start, 0);

        if (hashes->copy)
            memset(hashes->copy + kept, 0, BLOCK_BYTES - kept);
        for (size_t at = page_up(kept); at < BLOCK_BYTES; at += PAGE_BYTES)
            hashes->pages[at / PAGE_BYTES] = 0;
    }
}

int stores_collect(struct node *node)
{
    struct inode *inode = &node->inode;
    bool found = false;

    if (!writeback_of(node)->flusher || !node->contents.stores_unseen)
        return 0;
    if (node->writeback->edits.truncated)
        forget_from(node, node->writeback->edits.cut);

    int error = visit_pages(node, -1, note_page, &found);
    nanos now = time_real();

    node->writeback->has_stores |= found;
    if (found && !node->dated && now - timespec_to_nanos(inode->ctime) > TIMES_LIFE) {
        inode_outdate(inode, ASPECT_ATTRIBUTES);
        inode->mtime = inode->ctime = nanos_to_timespec(now);
    }
    return error;
}

void stores_sent(struct node *node, off_t offset, const char *bytes, size_t len)
{
    if (!writeback_of(node)->flusher || !node->contents.stores_unseen)
        return;
    for (size_t done = 0, part; done < len; done += part) {
        off_t at = offset + (off_t)done;
        struct block_hashes *hashes = hashes_at(node, at);

        part = MIN(len - done, PAGE_BYTES - at % PAGE_BYTES);
        if (hashes && hashes->copy)
            memcpy(hashes->copy + at % BLOCK_BYTES, bytes + done, part);
        else if (hashes)
            hashes->pages[at % BLOCK_BYTES / PAGE_BYTES] = hash_page(bytes + done, part);
    }
}

struct taking {
    int fd;
    bool took;
};

/* Writes only the bytes that the host has changed, since the guest may be storing beside them. */
static int take_page(const struct page *page, void *context)
{
    bool is_watched = page->node->contents.stores_unseen;
    const char *base = is_watched && page->copy ? page->copy : page->bytes;
    struct taking *taking = context;
    char theirs[PAGE_BYTES];

    if (pread(taking->fd, theirs, page->len, page->start) != (ssize_t)page->len)
        return -EIO;
    if (!memcmp(theirs, base, page->len) ||
        (is_watched && !page->copy && hash_page(base, page->len) != *page->hash))
        return 0;
    for (size_t at = 0; at < page->len; at++)
        if (page->bytes[at] != base[at]) /* a store since the batch, which is the later */
            theirs[at] = base[at];
    for (size_t at = 0, len; (len = next_run(theirs, base, page->len, &at)); at += len) {
        struct io from = io_local(theirs + at, len);

        if (contents_write(page->node, &from, page->start + (off_t)at, len) != (long)len)
            return -ENOSPC;
        taking->took = true;
    }

    struct page taken = *page;

    taken.bytes = theirs;
    return remember_page(&taken, NULL);
}

bool stores_may_follow(const struct dentry *entry)
{
    const struct node *node = dentry_node(entry);
    const struct contents *contents = &node->contents;
    const struct edits *edits = &node->writeback->edits;

    return writeback_of(node)->flusher && S_ISREG(node->inode.mode) && contents->memfd &&
           contents->mappers && entry->original && node->host && !node->writeback->refusal &&
           !node->secret && !contents->stands_in && edits_are_in_tail(edits) && !edits->tail &&
           !edits->replaces;
}

int stores_follow_host(struct node *node)
{
    struct contents *contents = &node->contents;
    struct host_file *host = node->host;
    int fd = host_descriptor(host);

    if (fd < 0)
        return fd;
    host_refresh(host);

    /* The host's own stores leave no mark, so a small file is always compared. */
    bool is_marked = node->writeback->host_wrote || host->stamp != node->writeback->seen;

    bool may_miss_next = node_overlay(node)->host.is_home && host_is_racy(host);
    struct taking taking = {fd, .took = host->size != node->inode.size};

    /* A batch reads all of a file that may have stores, so to compare it too costs little more. */
    bool may_have_missed = taking.took || (node->writeback->stamp_moved && contents->stores_unseen);

    node->writeback->stamp_moved = false;
    if (!is_marked && !may_miss_next && !may_have_missed && host->size > COPIED_PER_FILE)
        return 0;
    if (taking.took) {
        if (contents_resize(node, host->size))
            return -ENOSPC;
        forget_from(node, host->size);
    }

    int error = visit_pages(node, fd, take_page, &taking);

    node->writeback->host_wrote = error || may_miss_next;
    node->writeback->seen = host->stamp;
    if (!contents->stores_unseen)
        stores_release(node);
    if (is_marked) {
        inode_outdate(&node->inode, ASPECT_ATTRIBUTES);
        node->inode.mtime = host->mtime;
        node->inode.ctime = host->ctime;
    }
    return error ?: taking.took;
}

void stores_release(struct node *node)
{
    for (struct block_hashes *hashes; (hashes = RB_ROOT(&node->writeback->page_hashes));) {
        copied_bytes -= hashes->copy ? BLOCK_BYTES : 0;
        heap_free(hashes->copy);
        heap_free(RB_REMOVE(hash_tree, &node->writeback->page_hashes, hashes));
    }
}
