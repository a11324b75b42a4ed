/* From the file that --image or --layer names to its pack. */
#pragma once

#include "abi/plan/plan.h"
#include "abi/stored/pack.h"

/*
 * Completes `origin` from its kind and path. Maps the pack, importing it first if it is missing or
 * damaged, and keeps it from being pruned until this process ends. Returns another descriptor of
 * its directory. On failure, says why and returns -errno.
 */
MUST_CHECK int source_open_pack(struct pack_source *origin, struct pack *pack);
