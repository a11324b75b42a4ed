/*
 * The host's files with packs (abi/stored/pack.h) laid over it: an image, and each --layer.
 *
 * Nothing is read before it is looked up, so a start costs the same whatever a pack holds. A file
 * that a pack has a part in is a `struct host_file` with a `place`: a directory that merges with
 * the host's is still that directory, a regular file is its numbered file in the pack, and anything
 * else is never opened. For any other file these functions are host.h's.
 */
#pragma once

#include "vfs/host/host.h"

/* Lays a pack over those before it, and takes over its directory. Before the first mount. */
MUST_CHECK int stacked_push(int fd);

/* The packs' `path` over `fd`, which they must not hide. At "/", -1 is an empty directory. */
MUST_CHECK int stacked_adopt(int fd, const char *path, struct host_file **out, struct stat *st);
MUST_CHECK int stacked_lookup(struct host_file *dir, const char *name, struct host_file **out,
                              struct stat *st);
MUST_CHECK int stacked_list(struct host_file *dir, host_visitor *visit, void *context);
MUST_CHECK long stacked_readlink(struct host_file *link, char *buffer, size_t size);
