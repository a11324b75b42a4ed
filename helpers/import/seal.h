/* Makes and checks a pack's seal, for the keeper. See abi/stored/pack_seal.h. */
#pragma once

#include "base/compiler.h"

/*
 * Seals the pack in the directory `made`, and gives its index its name. If `home` is another
 * directory, moves its files there first, over those of the same names. 0 or -errno.
 */
MUST_CHECK int seal_pack(int made, int home);

/* Has it a seal that fits its index and, if `thoroughly`, every file? */
bool seal_holds(int directory, bool thoroughly);
