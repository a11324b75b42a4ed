/* The bytes of a change set, on their way to the warden. Private to this folder. */
#pragma once

#include "vfs/writeback/export.h"

#define PIECE_BYTES (64 * KIB)

/* An error sticks, and what is written after it is dropped. */
struct writer {
    struct export *export;
    int fd, error;
    void (*await_room)(struct export *export);
    /* The records of a share's sets are numbered, so a node can tell whether this set has it. */
    uint64_t first_serial, next_serial;
    size_t used;
    char path[PATH_MAX];
    char buffer[2 * PIECE_BYTES], piece[PIECE_BYTES];
};

void writer_flush(struct writer *writer);
void put_bytes(struct writer *writer, const void *bytes, size_t len);
/* `path` may begin with a slash. */
void put_record(struct writer *writer, struct change_record record, const char *path,
                struct exported about);
/* The pieces of a record that has only these bytes, and the empty one after them. */
void put_contents(struct writer *writer, const void *bytes, size_t len);

/* The pieces of a whole file, or of what the guest has done to `host`. 0 or -errno. */
MUST_CHECK int put_data(struct writer *writer, struct node *node, off_t size);
MUST_CHECK int put_edits(struct writer *writer, struct node *node, struct host_file *host,
                         off_t size);
