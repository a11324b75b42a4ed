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
/* Gives a file the guest's owner, if the share takes owners. An empty name stands for `spot.dir`.
 */
void attributes_set_owner(const struct share *share, const struct change *change, bool is_new,
                          struct spot spot);
/* Each returns 0 or -errno, and makes no call if the file is already as it should be. */
MUST_CHECK int attributes_set_mode(const struct share *share, const struct change *change,
                                   const struct stat *old, int fd);
MUST_CHECK int attributes_set_time(const struct change *change, struct spot spot);
