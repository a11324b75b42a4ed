/* From the file that --image or --layer names to its pack. */
#pragma once

#include "abi/stored/pack.h"
#include "warden/plan/options.h"

#define IMPORT_BYTES_DEFAULT (32 * GIB)

/* cordon-import's arguments. It gets the source as its stdin, and the store as its stdout. */
enum {
    IMPORT_ARG_KIND = 1, /* "image" or "layer" */
    IMPORT_ARG_PATH,     /* as the user gave it */
    IMPORT_ARG_CHOICE,   /* the name of one image among several, or "" */
    IMPORT_ARG_LINK,     /* the name to give the store's link */
    IMPORT_ARG_LIMIT,    /* bytes */
    IMPORT_ARG_QUIET,    /* "quiet" or "" */
    IMPORT_ARG_CHECK,    /* "check" to check every file of a pack that is there already, or "" */
    IMPORT_ARG_COUNT
};

/*
 * Maps the pack, importing it first if it is missing or damaged, and keeps it from being pruned
 * until this process ends. Returns another descriptor of its directory. On failure, says why and
 * returns -errno.
 */
MUST_CHECK int source_open_pack(const char *kind, const char *path, const struct options *options,
                                struct pack *pack);

/* Imports it again, in place, if any of its files is damaged. On failure, says why. */
MUST_CHECK int source_mend_pack(const char *kind, const char *path, const struct options *options);
