/* What a commit must know of hidden files, beyond their names. */
#pragma once

#include "helpers/commit/share/share.h"

/* Takes in what has been added to the warden's list (see COMMIT_CONFINE). */
void hidden_catch_up(int list);
/* Has the sentry hidden this path, or one above it, or shown the guest something else there? */
bool hidden_was_reported(const struct share *share, const char *path);
/* Has the host's file a key in it, or tokens that git needs? */
bool hidden_by_contents(struct share *share, const char *path, enum secrecy by_name);
/* Is the host's file a directory that git tracks, or just as git has committed it? */
bool hidden_is_committed(struct share *share, const char *path);
