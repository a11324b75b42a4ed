/* A change set (abi/stored/changes.h), checked and put in order. Every byte of it may be hostile.
 */
#pragma once

#include <stdio.h>

#include "abi/stored/changes.h"
#include "base/host/descriptor.h"
#include "base/host/resolve.h"
#include "base/host/words.h"

#define CHANGE_RECORDS_MAX 4000000

/* A path by value. One that had to be cut short is still too long for any file to have. */
struct path_text {
    char text[2 * PATH_MAX];
};

PRINTF(1, 2) struct path_text path_printf(const char *format, ...);

struct record {
    struct change_record head;
    const char *path;
    const char *pieces;    /* for record_next_piece */
    struct change *change; /* that it is part of */
    struct change *placed; /* the first of its file's names that a commit has written */
    bool linked;           /* its file has other names in the set */
    bool fetched;          /* it KEEPS_DATA, but has been given the host's as its pieces */
};

/* What becomes of a change. */
enum fate {
    FATE_OPEN,
    FATE_DONE,
    FATE_HIDDEN,   /* it would touch a hidden file, or another mount's */
    FATE_HELD,     /* the host would run it */
    FATE_CONFLICT, /* the host's file is not the one that the guest saw */
    FATE_FAILED,
    FATE_LOST,     /* the sandbox could not send it */
    FATE_NEEDED,   /* the host's file was moved, to where it has not been written */
    FATE_STRANDED, /* the same, but it never can be */
    FATE_OCCUPIED, /* a directory that still holds something */
    FATE_TOGETHER, /* it goes with another change, which was not written */
};

/* The fates of what must never be written, or cannot be. */
#define FATES_FINAL (1U << FATE_HIDDEN | 1U << FATE_LOST | 1U << FATE_STRANDED)

#define CHANGE_TURNS 4

/* All that happened at one path. */
struct change {
    const char *path;                  /* clean; "" is the share itself */
    const struct record *gone;         /* or NULL, if the guest saw nothing there */
    struct record *file;               /* the PUT or PATCH of what is there now, or NULL */
    const struct record *was, *origin; /* or NULL */
    struct change *source;             /* where `file` was moved from, or NULL */
    struct change *destination;        /* where `gone` was moved to, or NULL */
    enum fate fate;
    int error;       /* if it FAILED or was LOST */
    char *why;       /* owned: more about its fate, for the user; or NULL */
    bool guard_held; /* for its own sake, and not for another change's */

    /* For a commit. Changes with the same unit, unless it is 0, are written together or not at all.
     * Those of a lower turn, which is below CHANGE_TURNS, are written first. */
    uint32_t unit;
    uint8_t turn;

    /* If it is in a git directory: the unit of that, and see helpers/commit/repository/parts.h. */
    uint32_t repository;
    uint8_t git_kind;
    bool advised, dropped, alone;

    /* If it is `amended`, these are the guest's own `gone` and `file`. */
    bool amended, merged; /* the second: by a merge of text */
    const struct record *sent_gone;
    struct record *sent_file;

    /* What the host has, as a commit last saw it. */
    bool assessed;
    mode_t host_type;
    file_stamp host_stamp;
    uint64_t appended;
    bool owner_differs;
    bool is_source; /* of a file that was not written */

    /* How far the commit has got with it. See moves.h and place.h. */
    bool moves, arrived, copied, vacated, staged;
    char *parked;           /* owned: where the host's file waits to be moved on; or NULL */
    file_stamp moved_stamp; /* of its source, when that was renamed */
    uint16_t staged_in;     /* the length of the part of `path` that names the directory */
};

struct change_set {
    void *bytes;
    size_t size;
    struct record *records;
    size_t record_count;
    struct change *changes; /* sorted, so that a directory is followed by all that is in it */
    size_t count;
    struct change_set *more; /* owned: others, whose records its changes have come to use */
};

/* Maps a file that nobody else can write. 0, -EBADMSG, -E2BIG or another -errno. */
MUST_CHECK int change_set_load(struct change_set *set, int fd);
void change_set_release(struct change_set *set);
#define AUTO_SET CLEANUP(change_set_release)

/* Loads another set as `set->more`. It lasts as long as `set` does. */
MUST_CHECK int change_set_load_more(struct change_set *set, int fd);
/*
 * Loads a set of changes that are to be written instead of those that `set` has at their paths, or
 * as well. Each is open and not assessed, and its GONE says what the host must have. The guest's
 * own are still the ones that are kept or saved. Every pointer to a change goes stale.
 */
MUST_CHECK int change_set_amend(struct change_set *set, int fd);
/* Notes that the host is not to get just what the guest sent. */
void change_mark_amended(struct change *change);

#define changes_for_each(at, set)                                                                  \
    for (struct change *at = (set)->changes; (at) && (at) < (set)->changes + (set)->count; (at)++)
#define changes_backwards(at, set)                                                                 \
    for (struct change *at = (set)->changes + (set)->count; (at) != (set)->changes && (at)--;)

/* The change at `path`, or else the first below it; or NULL. */
struct change *change_set_find(const struct change_set *set, const char *path);
/* The change at exactly `path`, or NULL. */
struct change *change_set_get(const struct change_set *set, const char *path);
/* That of the directory that this one is in, unless that is the share itself; or NULL. */
struct change *change_set_parent_of(const struct change_set *set, const struct change *change);
/* What follows the last of the changes that are below `top`. */
struct change *change_set_end_of(const struct change_set *set, const struct change *top);
/* Is it relative, with no empty, "." or ".." component? "" is. */
bool path_is_clean(const char *path);

static inline file_stamp change_base(const struct change *change)
{
    return change->gone ? change->gone->head.base : STAMP_ABSENT;
}

static inline mode_t change_old_type(const struct change *change)
{
    return change->gone ? change->gone->head.mode & S_IFMT : 0;
}

static inline mode_t change_new_type(const struct change *change)
{
    return change->file ? change->file->head.mode & S_IFMT : 0;
}

/* Was its file moved here? It has a `source` only if that is in the set too. */
static inline bool change_is_moved(const struct change *change)
{
    return change->origin && change->origin->head.size;
}

/* Has the file that it puts this one of the record_flags? */
static inline bool change_has(const struct change *change, unsigned flag)
{
    const struct record *origin = change->amended ? NULL : change->origin;

    return change->file && ((change->file->head.flags | (origin ? origin->head.flags : 0)) & flag);
}

/* The permissions to give a file. Never set-user-ID or set-group-ID. */
static inline mode_t record_permissions(const struct record *file)
{
    return file->head.mode & (ACCESSPERMS | (S_ISDIR(file->head.mode) ? S_ISVTX : 0));
}

struct piece {
    uint64_t offset, len;
    const char *bytes;
};

/* Start with a zeroed piece. False at the end. */
bool record_next_piece(const struct record *file, struct piece *piece);
/* What the guest's version of this path was made from. False if the sentry did not have it. */
bool change_old_contents(const struct change *change, struct piece *out);
/* A regular file's bytes, holes filled, and a NUL; to be freed. NULL if they are more than `limit`,
 * are not in the set, or do not fit in memory. */
char *record_contents(const struct record *file, uint64_t limit);
struct path_text record_target(const struct record *link);

/* Writing one. A failure sticks to `out`. */
void change_write_record(FILE *out, struct change_record head, const char *path);
void change_write_gone(FILE *out, const char *path, mode_t type, file_stamp base);
void change_write_piece(FILE *out, struct piece piece);
/* A record with its pieces: `head.size` bytes that have no holes, or with NULL none. */
void change_write_whole(FILE *out, struct change_record head, const char *path, const char *bytes);
/* A change's WAS and ORIGIN, which a layer's members have no room for. */
void change_write_history(FILE *out, const struct change *change);
/* A stream on a copy of `fd`, with the magic written. Closing writes the end. */
MUST_CHECK FILE *change_write_open(int fd);
MUST_CHECK int change_write_close(FILE *out);
/*
 * Writes, as a whole set, the changes that have a fate in the mask `fates`. `base` may be NULL, or
 * gives the stamp to write for what has gone. 0 or -errno.
 */
typedef file_stamp base_chooser(void *context, const struct change *change);
MUST_CHECK int change_set_write(const struct change_set *set, unsigned fates, base_chooser *base,
                                void *context, int fd);
