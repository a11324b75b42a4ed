/* Owners, modes, times and extended attributes. A commit sets only those that the guest changed. */
#pragma once

#include "helpers/commit/share/share.h"

/*
 * The permissions for a change's file. `old` is the host's file that it is, or takes the place of;
 * its `st_mode` is 0 if there is none. That keeps each bit that the guest left as it found it.
 */
mode_t attributes_mode(const struct share *share, const struct change *change,
                       const struct stat *old);

/* Gives `fd` the owner, access lists and labels of the host's file at `path`, which `old`
 * describes. */
void attributes_inherit(struct share *share, const char *path, const struct stat *old, int fd);
/*
 * Gives a file its mode, the guest's owner if the share takes owners, and perhaps the guest's time.
 * `spot` is a symbolic link, or with an empty name stands for `spot.dir`. It makes no call for what
 * is already as it should be. 0 or -errno.
 */
MUST_CHECK int attributes_set(const struct share *share, const struct change *change,
                              const struct stat *old, struct spot spot, bool with_time);
