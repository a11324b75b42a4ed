#include "abi/stored/change_set.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define ERRNO_MAX 4095

struct reader {
    const char *at, *end;
};

static const char *take(struct reader *reader, uint64_t len)
{
    if (len > (size_t)(reader->end - reader->at))
        return NULL;
    reader->at += len;
    return reader->at - len;
}

static bool take_into(struct reader *reader, void *out, size_t len)
{
    const char *bytes = take(reader, len);

    return bytes && memcpy(out, bytes, len);
}

bool path_is_clean(const char *path)
{
    if (!*path)
        return true;
    for (size_t len;; path += len + 1) {
        len = strcspn(path, "/");
        if (!len || len > NAME_MAX || (len <= 2 && strspn(path, ".") == len))
            return false;
        if (!path[len])
            return true;
    }
}

/* A link's target is one piece, with no NUL. */
static bool take_pieces(struct reader *reader, const struct change_record *head)
{
    struct change_piece piece;

    for (uint64_t end = 0; take_into(reader, &piece, sizeof piece);
         end = piece.offset + piece.len) {
        const char *bytes = take(reader, piece.len);

        if (!piece.len)
            return !S_ISLNK(head->mode) || end == head->size;
        if (!bytes || piece.offset < end || piece.offset > head->size ||
            piece.len > head->size - piece.offset ||
            (S_ISLNK(head->mode) && (piece.len != head->size || memchr(bytes, 0, piece.len))))
            return false;
    }
    return false;
}

static bool file_is_sound(const struct change_record *head)
{
    if (head->mtime_nsec >= 1000000000)
        return false;
    if (S_ISREG(head->mode))
        return head->size <= CHANGE_FILE_MAX && head->edits.reach <= CHANGE_FILE_MAX &&
               (head->edits.cut <= CHANGE_FILE_MAX || head->edits.cut == EDITS_NO_CUT) &&
               (head->edits.target || head->kind == RECORD_PUT);
    if (head->kind == RECORD_PATCH || head->edits.target)
        return false;
    if (S_ISLNK(head->mode))
        return head->size && head->size < PATH_MAX;
    return (S_ISDIR(head->mode) || S_ISFIFO(head->mode)) && !head->size;
}

/* Takes the one piece that a WAS may have, and an ORIGIN of some size must. */
static bool take_only_piece(struct reader *reader, const struct record *record)
{
    struct change_record whole = {.size = record->head.size};
    struct piece piece = {0};

    if (!take_pieces(reader, &whole))
        return false;
    if (!record_next_piece(record, &piece))
        return record->head.kind == RECORD_WAS || !whole.size;
    return piece.len == whole.size &&
           (record->head.kind == RECORD_WAS ||
            (piece.len > 1 && strnlen(piece.bytes, piece.len) == piece.len - 1 &&
             path_is_clean(piece.bytes)));
}

static bool take_record(struct reader *reader, const struct change_set *set, struct record *record)
{
    struct change_record *head = &record->head;

    if (!take_into(reader, head, sizeof *head) || !head->path_size || head->path_size > PATH_MAX ||
        !(record->path = take(reader, head->path_size)) ||
        strnlen(record->path, head->path_size) != head->path_size - 1 ||
        !path_is_clean(record->path))
        return false;
    record->pieces = reader->at;

    switch (head->kind) {
    case RECORD_END:
    case RECORD_GONE:
        return true;
    case RECORD_PUT:
    case RECORD_PATCH:
        return file_is_sound(head) && take_pieces(reader, head) &&
               (!(head->flags & KEEPS_DATA) ||
                (head->kind == RECORD_PUT && S_ISREG(head->mode) && !head->edits.target &&
                 !record_next_piece(record, &(struct piece){0})));
    case RECORD_WAS:
        return head->size <= CHANGE_WAS_MAX && take_only_piece(reader, record);
    case RECORD_ORIGIN:
        return head->size <= PATH_MAX && !(head->flags & KEEPS_DATA) &&
               take_only_piece(reader, record);
    case RECORD_LINK:
        return head->size < set->record_count && set->records[head->size].head.kind == RECORD_PUT &&
               !S_ISDIR(set->records[head->size].head.mode) &&
               !(set->records[head->size].head.flags & KEEPS_DATA);
    case RECORD_LOST:
        return head->size && head->size <= ERRNO_MAX;
    default:
        return false;
    }
}

static int take_records(struct change_set *set)
{
    struct reader reader = {set->bytes, (char *)set->bytes + set->size};

    if (!change_set_is_readable(set->bytes, set->size) || !take(&reader, strlen(CHANGE_SET_MAGIC)))
        return -EBADMSG;
    for (size_t room = 0;;) {
        struct record record = {0};

        if (!take_record(&reader, set, &record))
            return -EBADMSG;
        if (record.head.kind == RECORD_END)
            return 0;
        if (set->record_count == CHANGE_RECORDS_MAX)
            return -E2BIG;
        if (set->record_count == room) {
            struct record *grown = realloc(set->records, (room += room + 16) * sizeof record);

            if (!grown)
                return -ENOMEM;
            set->records = grown;
        }
        set->records[set->record_count++] = record;
    }
}

/* A slash comes before any other byte. */
int change_compare_paths(const char *a, const char *b)
{
    for (; *a && *a == *b; a++)
        b++;
    return (*a == '/' ? 1 : (uint8_t)*a * 2) - (*b == '/' ? 1 : (uint8_t)*b * 2);
}

static int compare_records(const void *first, const void *second)
{
    const struct record *a = *(struct record *const *)first, *b = *(struct record *const *)second;

    return change_compare_paths(a->path, b->path) ?: (a > b) - (a < b);
}

static void add_to_change(struct change_set *set, struct record *record)
{
    if (!set->count || strcmp(set->changes[set->count - 1].path, record->path) != 0)
        set->changes[set->count++].path = record->path;

    struct change *change = record->change = &set->changes[set->count - 1];

    if (record->head.kind == RECORD_GONE) {
        change->gone = record;
    } else if (record->head.kind == RECORD_WAS) {
        change->was = record;
    } else if (record->head.kind == RECORD_ORIGIN) {
        change->origin = record;
    } else if (record->head.kind == RECORD_LOST) {
        change->fate = FATE_LOST;
        change->error = -(int)record->head.size;
    } else if (record->head.kind == RECORD_LINK) {
        change->file = &set->records[record->head.size];
        change->file->linked = true;
    } else {
        change->file = record;
    }
}

/* A host file moves to one place at most, and the share itself to none. */
static void pair_moves(struct change_set *set)
{
    changes_for_each(change, set)
        change->source = change->destination = NULL;
    changes_for_each(change, set) {
        struct piece from = {0};

        if (!change->origin || !change->file || !*change->path ||
            !record_next_piece(change->origin, &from))
            continue;

        struct change *source = change_set_get(set, from.bytes);

        if (source && source != change && !source->destination &&
            change_old_type(source) == change_new_type(change)) {
            change->source = source;
            source->destination = change;
        }
    }
}

static int gather_changes(struct change_set *set)
{
    struct record **order = calloc(set->record_count + 1, sizeof(struct record *));

    set->changes = order ? calloc(set->record_count + 1, sizeof *set->changes) : NULL;
    if (set->changes) {
        for (size_t i = 0; i < set->record_count; i++)
            order[i] = &set->records[i];
        qsort(order, set->record_count, sizeof(struct record *), compare_records);
        for (size_t i = 0; i < set->record_count; i++)
            add_to_change(set, order[i]);
    }
    free(order);
    if (!set->changes)
        return -ENOMEM;

    /* A file that was cut short is lost under each of its names. */
    changes_for_each(change, set) {
        if (change->file && change->file->change->fate == FATE_LOST) {
            change->fate = FATE_LOST;
            change->error = change->file->change->error;
        }
    }
    pair_moves(set);
    return 0;
}

int change_set_load(struct change_set *set, int fd)
{
    off_t size = lseek(fd, 0, SEEK_END);

    *set = (struct change_set){0};
    if (size <= 0)
        return size ? -errno : -EBADMSG;

    void *bytes = mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0);

    if (bytes == MAP_FAILED)
        return -errno;
    set->bytes = bytes;
    set->size = size;

    int error = take_records(set) ?: gather_changes(set);

    if (error)
        change_set_release(set);
    return error;
}

int change_set_load_more(struct change_set *set, int fd, struct change_set **out)
{
    struct change_set *more = malloc(sizeof *more);
    int error = more ? change_set_load(more, fd) : -ENOMEM;

    if (error) {
        free(more);
        return error;
    }
    more->more = set->more;
    *out = set->more = more;
    return 0;
}

static void amend(struct change *change, const struct change *with)
{
    if (!change->amended) {
        change->amended = true;
        change->sent_gone = change->gone;
        change->sent_file = change->file;
    }
    change->gone = with->gone;
    change->file = with->file;
    change->fate = FATE_OPEN;
    change->assessed = false;
}

int change_set_amend(struct change_set *set, int fd)
{
    struct change_set *more;
    int error = change_set_load_more(set, fd, &more);
    struct change *all = error ? NULL : calloc(set->count + more->count + 1, sizeof *all);
    size_t count = 0, old = 0;

    if (!all)
        return error ?: -ENOMEM;
    changes_for_each(with, more) {
        while (old < set->count && change_compare_paths(set->changes[old].path, with->path) <= 0)
            all[count++] = set->changes[old++];
        if (!count || strcmp(all[count - 1].path, with->path) != 0)
            all[count++].path = with->path;
        amend(&all[count - 1], with);
    }
    while (old < set->count)
        all[count++] = set->changes[old++];
    free(set->changes);
    set->changes = all;
    set->count = count;
    for (size_t i = 0; i < set->record_count; i++)
        set->records[i].change = change_set_get(set, set->records[i].path);
    pair_moves(set);
    return 0;
}

static void release_one(const struct change_set *set)
{
    if (set->bytes)
        munmap(set->bytes, set->size);
    changes_for_each(change, set)
        free(change->why);
    free(set->records);
    free(set->changes);
}

void change_set_release(struct change_set *set)
{
    for (struct change_set *more; (more = set->more); free(more)) {
        set->more = more->more;
        release_one(more);
    }
    release_one(set);
    *set = (struct change_set){0};
}

struct change *change_set_find(const struct change_set *set, const char *path)
{
    size_t low = 0, high = set->count;

    while (low < high) {
        size_t middle = low + (high - low) / 2;

        if (change_compare_paths(set->changes[middle].path, path) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low < set->count && path_is_within(set->changes[low].path, path) ? &set->changes[low]
                                                                            : NULL;
}

struct change *change_set_get(const struct change_set *set, const char *path)
{
    struct change *change = change_set_find(set, path);

    return change && strcmp(change->path, path) == 0 ? change : NULL;
}

struct change *change_set_end_of(const struct change_set *set, const struct change *top)
{
    struct change *end = set->changes + (top - set->changes) + 1;

    while (end < set->changes + set->count && path_is_within(end->path, top->path))
        end++;
    return end;
}

bool record_next_piece(const struct record *file, struct piece *piece)
{
    const char *at = piece->bytes ? piece->bytes + piece->len : file->pieces;
    struct change_piece head;

    memcpy(&head, at, sizeof head);
    *piece = (struct piece){head.offset, head.len, at + sizeof head};
    return head.len;
}

bool change_old_contents(const struct change *change, struct piece *out)
{
    *out = (struct piece){0};
    return change->was && (record_next_piece(change->was, out) || !change->was->head.size);
}

char *record_contents(const struct record *file, uint64_t limit)
{
    bool is_whole = file->head.kind == RECORD_PUT && S_ISREG(file->head.mode) &&
                    (!(file->head.flags & KEEPS_DATA) || file->fetched);
    char *bytes = is_whole && file->head.size <= limit ? calloc(1, file->head.size + 1) : NULL;

    for (struct piece piece = {0}; bytes && record_next_piece(file, &piece);)
        memcpy(bytes + piece.offset, piece.bytes, piece.len);
    return bytes;
}

const char *record_target(const struct record *link, char *buffer)
{
    struct piece piece = {0};

    record_next_piece(link, &piece);
    *(char *)mempcpy(buffer, piece.bytes, piece.len) = '\0';
    return buffer;
}
