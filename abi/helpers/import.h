/* How cordon-import is run. */
#pragma once

#include "base/compiler.h"

#define IMPORT_BYTES_DEFAULT (32 * GIB)

/* cordon-import's arguments. It gets the source as its stdin, and the store as its stdout. */
enum {
    IMPORT_ARG_KIND = 1, /* "image" or "layer" */
    IMPORT_ARG_PATH,     /* as the user gave it */
    IMPORT_ARG_CHOICE,   /* the name of one image among several, or "" */
    IMPORT_ARG_LINK,     /* the name to give the store's link, or "" for none */
    IMPORT_ARG_LIMIT,    /* bytes */
    IMPORT_ARG_QUIET,    /* "quiet" or "" */
    IMPORT_ARG_CHECK,    /* "check" to check every file of a pack that is there already, or "" */
    IMPORT_ARG_COUNT
};
