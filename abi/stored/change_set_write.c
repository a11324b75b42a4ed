/* Writes change sets. See change_set.h. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#include "abi/stored/change_set.h"

void change_write_magic(FILE *out)
{
    (void)fputs(CHANGE_SET_MAGIC, out);
}

void change_write_record(FILE *out, struct change_record head, const char *path)
{
    head.path_size = strlen(path) + 1;
    (void)fwrite(&head, sizeof head, 1, out);
    (void)fwrite(path, head.path_size, 1, out);
}

void change_write_gone(FILE *out, const char *path, mode_t type, file_stamp base)
{
    change_write_record(out, (struct change_record){RECORD_GONE, .mode = type, .base = base}, path);
}

void change_write_piece(FILE *out, struct piece piece)
{
    (void)fwrite(&(struct change_piece){piece.offset, piece.len}, sizeof(struct change_piece), 1,
                 out);
    if (piece.len)
        (void)fwrite(piece.bytes, piece.len, 1, out);
}

void change_write_contents(FILE *out, const char *bytes, size_t len)
{
    if (len)
        change_write_piece(out, (struct piece){0, len, bytes});
    change_write_piece(out, (struct piece){0});
}

void change_write_end(FILE *out)
{
    change_write_record(out, (struct change_record){.kind = RECORD_END}, "");
}

FILE *change_write_open(int fd)
{
    FILE *out = fd < 0 ? NULL : fdopen(fcntl(fd, F_DUPFD_CLOEXEC, 0), "w");

    if (out)
        change_write_magic(out);
    return out;
}

int change_write_close(FILE *out)
{
    change_write_end(out);

    int error = ferror(out) ? -errno ?: -EIO : 0;

    return fclose(out) ? -errno : error;
}

static void write_with_pieces(FILE *out, struct change_record head, const struct record *record,
                              const char *path)
{
    struct piece piece = {0};

    change_write_record(out, head, path);
    while (record_next_piece(record, &piece))
        change_write_piece(out, piece);
    change_write_piece(out, piece);
}

/* Adds `flags` to it. False if there was nothing to write. */
static bool write_origin(FILE *out, const struct change *change, uint16_t flags)
{
    if (change->origin) {
        struct change_record head = change->origin->head;

        head.flags |= flags;
        write_with_pieces(out, head, change->origin, change->path);
    } else if (flags) {
        change_write_record(out, (struct change_record){RECORD_ORIGIN, .flags = flags},
                            change->path);
        change_write_contents(out, NULL, 0);
    }
    return change->origin || flags;
}

void change_write_history(FILE *out, const struct change *change)
{
    if (change->was)
        write_with_pieces(out, change->was->head, change->was, change->path);
    write_origin(out, change, change->file ? change->file->head.flags & ~KEEPS_DATA : 0);
}

struct writer {
    FILE *out;
    size_t count; /* of the records so far */
    /* For each record of the set, one more than the number of its copy; or 0. */
    size_t *copies;
    const struct record *records;
};

/* Once a commit has begun to append, all other edits are made, and must not be made again. */
static void write_unappended(FILE *out, const struct record *patch, const char *path)
{
    struct change_record head = patch->head;
    struct piece piece = {0};
    uint64_t skip = patch->change->appended;

    head.edits.cut = EDITS_NO_CUT;
    head.edits.reach = 0;
    change_write_record(out, head, path);
    while (record_next_piece(patch, &piece)) {
        uint64_t done = piece.offset < head.edits.tail ? piece.len : MIN(skip, piece.len);

        skip -= piece.offset < head.edits.tail ? 0 : done;
        if (done < piece.len)
            change_write_piece(
                out, (struct piece){piece.offset + done, piece.len - done, piece.bytes + done});
    }
    change_write_piece(out, piece);
}

static void copy_record(struct writer *writer, const struct record *record, const char *path)
{
    struct change_record head = record->head;
    size_t *copy = &writer->copies[record - writer->records];

    if (record->fetched)
        head.flags &= ~KEEPS_DATA;
    if (*copy)
        change_write_record(writer->out, (struct change_record){RECORD_LINK, .size = *copy - 1},
                            path);
    else if (head.kind == RECORD_PATCH && record->change->appended)
        write_unappended(writer->out, record, path);
    else
        write_with_pieces(writer->out, head, record, path);
    writer->count++;
    *copy = *copy ?: writer->count;
}

static void copy_change(struct writer *writer, struct change change, base_chooser *base,
                        void *context)
{
    if (change.amended) {
        change.gone = change.sent_gone;
        change.file = change.sent_file;
    }

    uint16_t held = change.guard_held ? WAS_HELD : 0;

    if (change.gone) {
        struct change_record head = change.gone->head;

        head.base = base ? base(context, &change) : head.base;
        head.flags |= held;
        change_write_record(writer->out, head, change.path);
        writer->count++;
    }
    if (change.file)
        copy_record(writer, change.file, change.path);
    if (change.was && (change.file || change.destination)) {
        copy_record(writer, change.was, change.path);
    } else if (change.was && change.gone) { /* there is nothing to merge it with */
        change_write_record(writer->out, change.was->head, change.path);
        change_write_contents(writer->out, NULL, 0);
        writer->count++;
    }
    if (change.file)
        writer->count += write_origin(writer->out, &change, held);
}

int change_set_write(const struct change_set *set, unsigned fates, base_chooser *base,
                     void *context, int fd)
{
    struct writer writer = {.copies = calloc(set->record_count + 1, sizeof(size_t)),
                            .records = set->records};

    if (!writer.copies || !(writer.out = change_write_open(fd))) {
        free(writer.copies);
        return -ENOMEM;
    }
    changes_for_each(change, set)
        if (fates & 1U << change->fate)
            copy_change(&writer, *change, base, context);
    free(writer.copies);
    return change_write_close(writer.out);
}
