/* Runs cordon-import. On failure, each of these says why and returns -errno. */
#pragma once

#include "warden/plan/plan.h"

/* Imports the open file `source` and leaves `link` in the store, or with "" mends. Returns a pid.
 */
MUST_CHECK pid_t importer_start(const struct pack_source *origin, int source, const char *link,
                                const struct options *options);
/* Imports it again, in place, if any of its files is damaged. */
MUST_CHECK pid_t importer_start_mending(const struct pack_source *origin,
                                        const struct options *options);
/* Waits for either. */
MUST_CHECK int importer_finish(pid_t pid, const struct pack_source *origin);

/* The run is ending, so the sentry must wait for no mending. */
void mending_abandon(void);
