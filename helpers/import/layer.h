/* Applies one layer, a tar archive with whiteouts, to the tree. */
#pragma once

#include "helpers/import/blob.h"

/* `diff_id` is the digest of the uncompressed archive, or NULL if none is known. */
void layer_unpack(struct blob *blob, const struct digest *diff_id);
