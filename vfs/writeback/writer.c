#include "vfs/writeback/writer.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "vfs/overlay/contents.h"
#include "vfs/writeback/stores.h"

void writer_flush(struct writer *writer)
{
    for (size_t done = 0; !writer->error && done < writer->used;) {
        ssize_t len = write(writer->fd, writer->buffer + done, writer->used - done);

        if (len < 0 && errno == EAGAIN)
            writer->await_room(writer->export);
        else if (len < 0 && errno != EINTR)
            writer->error = -errno;
        done += MAX(len, 0);
    }
    writer->used = 0;
}

void put_bytes(struct writer *writer, const void *bytes, size_t len)
{
    for (size_t part; len; len -= part, bytes = (const char *)bytes + part) {
        if (writer->used == sizeof writer->buffer)
            writer_flush(writer);
        part = MIN(len, sizeof writer->buffer - writer->used);
        memcpy(writer->buffer + writer->used, bytes, part);
        writer->used += part;
    }
}

void put_record(struct writer *writer, struct change_record record, const char *path,
                struct exported about)
{
    path += *path == '/';
    record.path_size = strlen(path) + 1;
    put_bytes(writer, &record, sizeof record);
    put_bytes(writer, path, record.path_size);
    writer->next_serial++;
    if (!writer->export->wants_receipts || record.kind == RECORD_END)
        return;
    text_append(&writer->export->records, &about, sizeof about);
    if (writer->export->records.failed)
        writer->error = -ENOMEM;
    else if (about.entry)
        dentry_get(about.entry);
}

static void put_piece(struct writer *writer, uint64_t offset, const void *bytes, size_t len)
{
    put_bytes(writer, &(struct change_piece){offset, len}, sizeof(struct change_piece));
    put_bytes(writer, bytes, len);
}

void put_contents(struct writer *writer, const void *bytes, size_t len)
{
    if (len)
        put_piece(writer, 0, bytes, len);
    put_piece(writer, 0, NULL, 0);
}

/* Leaves the bytes in `piece`, and returns how many. */
static long read_piece(struct writer *writer, struct node *node, off_t at, off_t end)
{
    struct io to = io_local(writer->piece, MIN(end - at, (off_t)PIECE_BYTES));

    return contents_read(node, &to, at) ?: -ESTALE;
}

/* Returns how many bytes it has sent. */
static long put_next_piece(struct writer *writer, struct node *node, off_t at, off_t end)
{
    long len = read_piece(writer, node, at, end);

    if (len > 0) {
        put_piece(writer, at, writer->piece, len);
        stores_sent(node, at, writer->piece, len);
    }
    return len;
}

int put_data(struct writer *writer, struct node *node, off_t size)
{
    for (off_t at = 0, end = 0; at < size && !writer->error;) {
        if (at >= end) {
            at = contents_seek(node, at, SEEK_DATA);
            end = at < 0 ? at : contents_seek(node, at, SEEK_HOLE);
            if (end < 0 || at >= size)
                return end >= 0 || end == -ENXIO ? 0 : (int)end;
        }

        long len = put_next_piece(writer, node, at, MIN(end, size));

        if (len < 0)
            return (int)len;
        at += len;
    }
    return 0;
}

/* Where either of the two next has data, or `end`. */
static off_t next_data(struct node *node, struct host_file *host, off_t at, off_t end)
{
    at = underlay_skip(&node->contents.under, &node->contents.blocks, at);

    off_t ours = contents_seek(node, at, SEEK_DATA);
    int copy = host && ours != at ? host_descriptor(host) : -1;
    off_t theirs = copy < 0 ? ours : lseek(copy, at, SEEK_DATA);

    return MIN(ours < 0 ? end : ours, theirs < 0 ? end : theirs);
}

/* One piece, so that no other writer comes between. After an error the rest is filler. */
static int put_tail(struct writer *writer, struct node *node, off_t at, off_t end)
{
    int error = 0;

    if (at < end)
        put_bytes(writer, &(struct change_piece){at, end - at}, sizeof(struct change_piece));
    for (long len; at < end; at += len) {
        if ((len = read_piece(writer, node, at, end)) < 0) {
            error = (int)len;
            len = MIN(end - at, (off_t)PIECE_BYTES);
        }
        put_bytes(writer, writer->piece, len);
    }
    return error;
}

/* Leaves out what is a hole on both sides. */
int put_edits(struct writer *writer, struct node *node, struct host_file *host, off_t size)
{
    const struct edits *edits = &node->writeback->edits;
    const struct range *range;

    for (off_t at = 0; !writer->error && (range = edits_after(edits, at));) {
        at = next_data(node, host, MAX(at, range->start), range->end);

        long len = at < range->end ? put_next_piece(writer, node, at, range->end) : 0;

        if (len < 0)
            return (int)len;
        at = MIN(at + len, range->end);
    }
    return put_tail(writer, node, size - edits->tail, size);
}
