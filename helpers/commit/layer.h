/* Change sets as OCI layers. libarchive does the work, in cordon-layer, which can open nothing. */
#pragma once

#include "helpers/commit/store.h"

/* Where --save-changes writes. It is settled before the guest runs. */
struct layer_file {
    const char *path;
    int dir;    /* or -1, if `stream` is not */
    int stream; /* a pipe or a device that is there already */
};

/* On failure, each of these says why and returns -errno. */
MUST_CHECK int layer_file_open(struct layer_file *file, const char *path);
bool layer_file_exists(const struct layer_file *file);
/* Leaves out what is lost. With a `site`, the layer records which of its files the changes were
 * made to. */
MUST_CHECK int layer_save(const struct layer_file *file, struct site *site, struct change_set *set);
/* Saves a root's layer among what is kept. */
MUST_CHECK int layer_keep(struct kept *out, const struct change_set *set);
/* Reads the layer in `fd` as changes to `site`. `path` is for messages. */
MUST_CHECK int layer_load(struct change_set *set, int fd, const char *path, struct site *site);
