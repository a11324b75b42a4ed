/* cordon-layer turns a change set into an OCI layer, or back. It writes to stdout. */
#pragma once

#include "abi/stored/change_set.h"
#include "helpers/archive/blob.h"
#include "helpers/archive/whiteout.h"

/* A root's layer is for a sandbox to run on: it keeps set-ID bits, and has no manifest. */
void pack(const struct change_set *set, bool of_root);
void unpack(int layer);
