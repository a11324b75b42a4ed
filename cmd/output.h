/*
 * The files that cordon writes where the user says: a report, a log, a layer, a socket, a copy.
 *
 * A link on the way may be a guest's work, or a stranger's in a cloned repository, and would turn
 * the write on any file of the user's. So none is followed in a share. Nor is one that may be in
 * the share of an earlier run: below the current directory, in a relative path, or as the last
 * name.
 */
#pragma once

#include "abi/plan/options.h"

/* Tells it of this run's shares. */
void output_mind_shares(const struct options *options);

/* As open, with O_CLOEXEC and O_NOCTTY. Or -errno; for a link it says why, and that is -ELOOP. */
MUST_CHECK int output_open(const char *path, int flags, mode_t mode);
/* The same for the directory that `path` is in. */
MUST_CHECK int output_open_parent(const char *path, int flags);
/* Must it be written to, and not replaced? /dev/stdout must, even if it leads to a regular file. */
bool output_is_stream(const char *path);
