/*
 * cordon-import is two processes. The parser reads the archive, confined so that it can open
 * nothing. The keeper, which never looks inside an archive, writes the pack as the parser asks, and
 * trusts it with no more than the contents of that one pack. Before it hears the parser, it
 * confines itself to the store and the source.
 *
 * They speak over a channel (abi/warden/channel.h). `id` is the number that a message is about.
 */
#pragma once

#include "base/compiler.h"

#define CHUNK_BYTES (64 * KIB)
#define ENTRIES_MAX 4000000
#define INDEX_FILE  0 /* the root's number, which no regular file has */

enum import_message {
    IMPORT_FILE,     /* begins a numbered file; the payload is its size, as a uint64_t */
    IMPORT_DATA,     /* bytes of that file, at an offset */
    IMPORT_DROP,     /* a later entry has replaced a numbered file */
    IMPORT_OPEN,     /* a path in the layout; the reply has a descriptor, or -errno */
    IMPORT_SCRATCH,  /* the reply has a nameless file to read and write. Only once */
    IMPORT_PROGRESS, /* a percentage; the payload says of what */
    IMPORT_REFUSAL,  /* the payload says why */
    IMPORT_DONE,
};

struct import {
    bool is_layout, quiet;
    const char *kind, *path, *choice; /* see abi/helpers/import.h */
    uint64_t limit;                   /* on the bytes of its files */
    int source;
};

/* The parser's life, once it is confined and its stdout is the channel. */
_Noreturn void parser_run(const struct import *import);

/* Serves the parser to its end, and syncs. On failure, says why and returns -errno. */
MUST_CHECK int keeper_serve(const struct import *import, int channel, int pack);
/* Opens a regular file beneath a layout's directory. Or -errno. */
MUST_CHECK int keeper_open(int layout, const char *path);

/*
 * For the keeper. Seals the pack in the directory `made`, and gives its index its name. If `home`
 * is another directory, moves its files there first, over those of the same names. 0 or -errno.
 */
MUST_CHECK int seal_pack(int made, int home);
/* Has it a seal that fits its index and, if `thoroughly`, every file? */
bool seal_holds(int directory, bool thoroughly);
