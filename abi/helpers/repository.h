/*
 * Between cordon-commit and `cordon-git repository DIRECTORY SCRATCH SHARE...`, which works out how
 * a guest's changes to the git directory DIRECTORY can join the host's.
 *
 * SCRATCH/new has the guest's files, and SCRATCH/old those that it started from, where they are
 * known. Stdin is a `struct repository_request`, and then a `struct repository_file` and a path for
 * each change. Stdout is a `struct repository_advice`, a path and some bytes, many times over.
 */
#pragma once

#include "base/compiler.h"

/* What a file is to git. */
enum git_file {
    GIT_FILE_WORKING,  /* in no git directory */
    GIT_FILE_OBEYED,   /* hooks, and all that is not known to be one of these: */
    GIT_FILE_PLAIN,    /* git does nothing with it */
    GIT_FILE_LITTER,   /* a lock, or a cache that git trusts and can do without */
    GIT_FILE_NOTE,     /* the last command's, which the next overwrites */
    GIT_FILE_OBJECT,   /* named after its contents */
    GIT_FILE_CONFIG,   /* `config` */
    GIT_FILE_EXCLUDE,  /* `info/exclude` */
    GIT_FILE_WORKTREE, /* what ties a linked worktree to its repository */
    /* These go together, and are written in this order. */
    GIT_FILE_STATE,   /* says that a merge or the like is going on */
    GIT_FILE_PLAN,    /* what a rebase or the like will do next */
    GIT_FILE_SHALLOW, /* where history ends */
    GIT_FILE_LOG,
    GIT_FILE_INDEX,
    GIT_FILE_PACKED_REFS,
    GIT_FILE_REF,
};

/* What the guest started from. */
enum repository_base {
    BASE_ABSENT,
    BASE_HOST,  /* the file that the host still has */
    BASE_SAVED, /* the one in SCRATCH/old */
    BASE_UNKNOWN,
};

struct repository_request {
    int64_t since; /* the guest was at work by then, in seconds */
    uint32_t force;
    uint32_t in_step; /* the guest is still running, and will go on with what is written */
};

/* The path follows, with its NUL: from DIRECTORY, or for a working file from the host's root. */
struct repository_file {
    uint32_t path_size;
    uint8_t kind, base;
    uint8_t present;  /* the guest has not removed it */
    uint8_t appended; /* SCRATCH/new has only what was added to its end */
    uint32_t released;
};

enum advice {
    ADVICE_PASS,       /* do as the guest did */
    ADVICE_DROP,       /* leave the host's as it is; nothing is lost */
    ADVICE_WRITE,      /* put these bytes there; a `mode` is the time to give it */
    ADVICE_REMOVE,     /* remove it, though the guest did not */
    ADVICE_HOLD,       /* the bytes say why */
    ADVICE_HOLD_ALONE, /* the same, and the rest can do without it */
    ADVICE_CONFLICT,   /* the bytes say why */
    ADVICE_BRINGS,     /* it would give a working file `mode`; see below */
    ADVICE_TRACKS,     /* the working file that the bytes name goes with the index and refs */
    ADVICE_RESCUE,     /* if those are not written, put these bytes in this ref */
    ADVICE_COMMIT,     /* for the user: the name and subject of a commit that it brings */
};

/* The bytes of ADVICE_BRINGS are three strings: a worktree, a path in it, and a link's target. */
struct repository_advice {
    uint32_t advice, mode;
    uint64_t path_size, size;
};

#define RESCUE_REFS "refs/cordon/"
