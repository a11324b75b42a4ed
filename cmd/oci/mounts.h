/* `root`, `mounts`, and the masked and read-only paths, as a view. */
#pragma once

#include "abi/plan/view.h"
#include "base/fields.h"
#include "cmd/oci/config.h"

/* The options that a bind or tmpfs mount may have, beside size= and mode=. */
json_t *mounts_known_options(void);

/* Relative paths start from the current directory. On failure, says why and returns -errno. */
MUST_CHECK int mounts_read(json_t *config, struct view *view, struct text *attributes);
