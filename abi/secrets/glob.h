/*
 * The globs that name files in a share. Each component is matched as by the shell, in either case,
 * and `**` stands for any number of them. A glob matches the end of a path; if it starts with a
 * slash, the whole of it: on the host, in the guest, or from the top of the share.
 */
#pragma once

#include "base/compiler.h"

struct globs {
    const char *const *items;
    size_t count;
};

#define GLOBS(array) ((struct globs){array, ARRAY_SIZE(array)})

struct shared_path {
    const char *text; /* on the host; it need not end at `len` */
    size_t len;
    size_t root_len;        /* how much of it is the share's own path */
    const char *guest_root; /* where the guest has the share */
};

bool globs_match(struct globs globs, const struct shared_path *path);
/* Does one of them name a directory of this name on its way to something else? */
bool globs_pass_through(struct globs globs, const struct shared_path *path);

/* Extends `path`, which starts as the share's, by one component of its text. False at the end. */
bool shared_path_descend(struct shared_path *path);

#define GLOB_INDEX_MAX 320

struct glob_set {
    uint64_t bits[GLOB_INDEX_MAX / 64];
};

/*
 * Many globs, each with a value, sorted by the letters at three places of their last component, so
 * that a name is compared with almost none of them. All zeroes is empty.
 */
struct glob_index {
    size_t count;
    const char *globs[GLOB_INDEX_MAX];
    uint8_t values[GLOB_INDEX_MAX];
    struct {
        struct glob_set any, by_letter[32];
    } places[3];
};

/* They must last, and fit. */
void glob_index_add(struct glob_index *index, struct globs globs, uint8_t value);
/* The value of the first that matches, or 0. */
uint8_t glob_index_match(const struct glob_index *index, const struct shared_path *path);
