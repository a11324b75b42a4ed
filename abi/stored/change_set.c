/*
 * A set is mapped, and each record is checked once, here. What reads its pieces afterwards trusts
 * their lengths, which is why nobody else may be able to write the file.
 */
#include "abi/stored/change_set.h"

#include <stdarg.h>
#include <sys/mman.h>

#include "base/cursor.h"
#include "base/heap.h"

#define ERRNO_MAX 4095

struct path_text path_printf(const char *format, ...)
{
    struct path_text path;
    va_list args;

    va_start(args, format);
    (void)vsnprintf(path.text, sizeof path.text, format, args);
    va_end(args);
    return path;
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
static bool take_pieces(struct cursor *reader, const struct change_record *head)
{
    struct change_piece piece;

    for (uint64_t end = 0; cursor_copy(reader, &piece, sizeof piece);
         end = piece.offset + piece.len) {
        const uint8_t *bytes = cursor_take(reader, piece.len);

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
static bool take_only_piece(struct cursor *reader, const struct record *record)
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

static bool take_record(struct cursor *reader, const struct change_set *set, struct record *record)
{
    struct change_record *head = &record->head;

    if (!cursor_copy(reader, head, sizeof *head) || !head->path_size ||
        head->path_size > PATH_MAX ||
        !(record->path = (const char *)cursor_take(reader, head->path_size)) ||
        strnlen(record->path, head->path_size) != head->path_size - 1 ||
        !path_is_clean(record->path))
        return false;
    record->pieces = record->path + head->path_size;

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
    struct cursor reader = cursor_over(set->bytes, set->size);

    if (!change_set_is_readable(set->bytes, set->size))
        return -EBADMSG;
    cursor_seek(&reader, strlen(CHANGE_SET_MAGIC));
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
static int compare_paths(const char *a, const char *b)
{
    for (; *a && *a == *b; a++)
        b++;
    return (*a == '/' ? 1 : (uint8_t)*a * 2) - (*b == '/' ? 1 : (uint8_t)*b * 2);
}

static int compare_records(const void *first, const void *second)
{
    const struct record *a = *(struct record *const *)first, *b = *(struct record *const *)second;

    return compare_paths(a->path, b->path) ?: (a > b) - (a < b);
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
    AUTO_FREE struct record **order = heap_alloc_array(set->record_count, sizeof *order);

    if (!order || !(set->changes = calloc(set->record_count + 1, sizeof *set->changes)))
        return -ENOMEM;
    for (size_t i = 0; i < set->record_count; i++)
        order[i] = &set->records[i];
    qsort(order, set->record_count, sizeof *order, compare_records);
    for (size_t i = 0; i < set->record_count; i++)
        add_to_change(set, order[i]);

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

int change_set_load_more(struct change_set *set, int fd)
{
    struct change_set *more = word_alloc_zeroed(sizeof *more);
    int error = change_set_load(more, fd);

    more->more = set->more;
    set->more = more;
    return error;
}

void change_mark_amended(struct change *change)
{
    if (change->amended)
        return;
    change->amended = true;
    change->sent_gone = change->gone;
    change->sent_file = change->file;
}

int change_set_amend(struct change_set *set, int fd)
{
    int error = change_set_load_more(set, fd);
    struct change *all = error ? NULL : calloc(set->count + set->more->count + 1, sizeof *all);
    size_t count = 0, old = 0;

    if (!all)
        return error ?: -ENOMEM;
    changes_for_each(with, set->more) {
        while (old < set->count && compare_paths(set->changes[old].path, with->path) <= 0)
            all[count++] = set->changes[old++];
        if (!count || strcmp(all[count - 1].path, with->path) != 0)
            all[count++].path = with->path;

        struct change *change = &all[count - 1];

        change_mark_amended(change);
        change->gone = with->gone;
        change->file = with->file;
        change->fate = FATE_OPEN;
        change->assessed = false;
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
    changes_for_each(change, set) {
        free(change->why);
        free(change->parked);
    }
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

        if (compare_paths(set->changes[middle].path, path) < 0)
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

struct change *change_set_parent_of(const struct change_set *set, const struct change *change)
{
    const char *path = change->path, *slash = strrchr(path, '/');

    return slash ? change_set_get(set, path_printf("%.*s", (int)(slash - path), path).text) : NULL;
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

struct path_text record_target(const struct record *link)
{
    struct piece piece = {0};

    record_next_piece(link, &piece);
    return path_printf("%.*s", (int)piece.len, piece.bytes);
}
