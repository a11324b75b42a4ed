/* --image and --layer: the packs that lie over a sandbox's root. A process has one set of them. */
#pragma once

#include "cmd/plan/view/view.h"

/*
 * Opens the packs, importing those that are new, and completes `options` with what the image says
 * of the user, the directory and the command. On failure, says why and returns -errno.
 */
MUST_CHECK int images_open(struct options *options, struct plan *planned);

/* The image's NAME=VALUE after `previous`, which may be NULL; or NULL. */
const char *images_next_variable(const char *previous);

/*
 * Do the packs decide what is at `path`, rather than the root beneath them? If so, and `fd` is not
 * NULL, it gets the regular file there, open for reading, or else -1.
 */
bool images_decide(const char *path, int *fd);

/* Call it when `view` has its root and nothing more. Drops the entries that the packs hide. */
void images_cover_root(struct view *view);
/* Call it last. */
void images_add_packs(struct view *view);
