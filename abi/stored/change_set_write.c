/* Writes change sets. See change_set.h. */
#include <fcntl.h>

#include "abi/stored/change_set.h"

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
    struct change_piece head = {piece.offset, piece.len};

    (void)fwrite(&head, sizeof head, 1, out);
    if (piece.len)
        (void)fwrite(piece.bytes, piece.len, 1, out);
}

void change_write_whole(FILE *out, struct change_record head, const char *path, const char *bytes)
{
    change_write_record(out, head, path);
    if (bytes && head.size)
        change_write_piece(out, (struct piece){0, head.size, bytes});
    change_write_piece(out, (struct piece){0});
}

FILE *change_write_open(int fd)
{
    FILE *out = must_allocate(fdopen(fcntl(fd, F_DUPFD_CLOEXEC, 0), "w"));

    (void)fputs(CHANGE_SET_MAGIC, out);
    return out;
}

int change_write_close(FILE *out)
{
    change_write_record(out, (struct change_record){.kind = RECORD_END}, "");

    int error = ferror(out) ? -errno ?: -EIO : 0;

    return fclose(out) ? -errno : error;
}

/* Once a commit has begun to append, all other edits are made, and must not be made again. */
static void copy_record(FILE *out, const struct record *record, uint16_t flags, const char *path)
{
    struct change_record head = record->head;
    uint64_t appended = head.kind == RECORD_PATCH ? record->change->appended : 0, skip = appended;

    head.flags = (head.flags | flags) & ~(record->fetched ? KEEPS_DATA : 0);
    if (appended) {
        head.edits.cut = EDITS_NO_CUT;
        head.edits.reach = 0;
    }
    change_write_record(out, head, path);
    for (struct piece piece = {0}; record_next_piece(record, &piece);) {
        uint64_t done = MIN(skip, piece.len);

        if (appended && piece.offset < head.edits.tail)
            continue;
        skip -= done;
        if (done < piece.len)
            change_write_piece(
                out, (struct piece){piece.offset + done, piece.len - done, piece.bytes + done});
    }
    change_write_piece(out, (struct piece){0});
}

/* Adds `flags` to it. False if there was nothing to write. */
static bool write_origin(FILE *out, const struct change *change, uint16_t flags)
{
    if (change->origin)
        copy_record(out, change->origin, flags, change->path);
    else if (flags)
        change_write_whole(out, (struct change_record){RECORD_ORIGIN, .flags = flags}, change->path,
                           NULL);
    return change->origin || flags;
}

void change_write_history(FILE *out, const struct change *change)
{
    if (change->was)
        copy_record(out, change->was, 0, change->path);
    write_origin(out, change, change->file ? change->file->head.flags & ~KEEPS_DATA : 0);
}

/* A file's later names are links to the record of its first. */
static void copy_file(FILE *out, const struct change *change, size_t *first, size_t count)
{
    if (*first)
        change_write_record(out, (struct change_record){RECORD_LINK, .size = *first - 1},
                            change->path);
    else
        copy_record(out, change->file, 0, change->path);
    *first = *first ?: count;
}

int change_set_write(const struct change_set *set, unsigned fates, base_chooser *base,
                     void *context, int fd)
{
    FILE *out = change_write_open(fd);

    /* For each record that has been copied, how many had been written with it. */
    size_t *counts = word_alloc_zeroed((set->record_count + 1) * sizeof *counts), count = 0;

    changes_for_each(at, set) {
        struct change change = *at;
        uint16_t held = change.guard_held ? WAS_HELD : 0;

        if (!(fates & 1U << change.fate))
            continue;
        if (change.amended) {
            change.gone = change.sent_gone;
            change.file = change.sent_file;
        }
        if (change.gone) {
            struct change_record head = change.gone->head;

            head.base = base ? base(context, &change) : head.base;
            head.flags |= held;
            change_write_record(out, head, change.path);
            count++;
        }
        if (change.file)
            copy_file(out, &change, &counts[change.file - set->records], ++count);
        if (change.was && (change.file || change.destination))
            copy_record(out, change.was, 0, change.path);
        else if (change.was && change.gone) /* there is nothing to merge it with */
            change_write_whole(out, change.was->head, change.path, NULL);
        count += change.was && (change.file || change.destination || change.gone);
        count += change.file && write_origin(out, &change, held);
    }
    free(counts);
    return change_write_close(out);
}
