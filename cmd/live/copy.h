/* The two directions of `cordon cp`, and what they share. */
#pragma once

#include <sys/stat.h>

#include "cmd/live/client.h"

/* One run of the command. */
struct copy {
    const char *sandbox;
    int status; /* of the whole: a file that fails does not stop the rest */
    bool ended; /* but the sandbox's end does */
};

/* `target` is the name that the copy is to have, and may be a directory to merge into. */
void copy_into_sandbox(struct copy *copy, const char *source, const char *target);
/* `entry` is the reply to a `stat` of `source`. */
void copy_out_of_sandbox(struct copy *copy, const char *source, struct fields entry,
                         const char *target);

/* A request about one path inside. */
struct live_call copy_call(const struct copy *copy, const char *op, const char *path);
/* The same, as root, who can read whatever any user inside has made. */
struct live_call copy_call_as_root(const struct copy *copy, const char *op, const char *path);

/* Each says that `error` happened, unless it is 0, and returns it. */
int copy_check_call(struct copy *copy, const struct live_call *call, int error);
int copy_check_host(struct copy *copy, const char *path, int error);
/* Says that a file is neither a directory, a regular file nor a link. */
void copy_skip(const char *path);

/* `out` holds PATH_MAX bytes. */
MUST_CHECK int copy_join(char *out, const char *directory, const char *name);
