/*
 * Puts one file or link on the host, or takes one off. Whenever the process is killed, the old one
 * or the new is there. Each function returns 0 or -errno; -ESTALE if the host's file is no longer
 * the change's `host_stamp`.
 *
 * `from` is where the host has the file that the change was moved from, if that has not arrived at
 * its path; or NULL. The new file takes after it, and has its bytes if it KEEPS_DATA.
 */
#pragma once

#include "helpers/commit/share/share.h"

MUST_CHECK int place_file(struct share *share, struct change *change, const char *from);
/* A directory must be empty. */
MUST_CHECK int place_remove(struct share *share, struct change *change);

/* Writes a file aside, in the directory `staged_in`, so that place_file need only rename it. */
MUST_CHECK int place_stage(struct share *share, struct change *change, const char *from);
void place_unstage(struct share *share, struct change *change);

/* The check alone, and for a file that is there, its `st`. Otherwise `st_mode` is 0. */
MUST_CHECK int place_check(const struct share *share, const struct change *change, struct spot spot,
                           struct stat *st);
