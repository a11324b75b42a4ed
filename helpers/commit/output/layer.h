/* Change sets as OCI layers. libarchive does the work, in cordon-layer, which can open nothing. */
#pragma once

#include "helpers/commit/share/store.h"

/* On failure, each of these says why and returns -errno. */
/* Leaves out what is lost. With a `share`, the layer records which of its files the changes were
 * made to. */
MUST_CHECK int layer_save(int fd, const char *path, struct share *share, struct change_set *set);
/* The same, for keeping a root's. */
store_writer layer_of_root;
/* Reads the layer in `fd` as changes to `share`. `path` is for messages. */
MUST_CHECK int layer_load(struct change_set *set, int fd, const char *path, struct share *share);
