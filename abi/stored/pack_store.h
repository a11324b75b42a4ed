/*
 * The user's store of packs. It holds a directory for each, named by the SHA-256 of what it was
 * made from, and symbolic links to those, named by the identity of a file that was found to hold
 * it.
 *
 * A pack is whole if it has its index, which is written last and removed first. A sandbox holds a
 * shared flock on the directory, and whoever fills or empties it an exclusive one. So one without
 * an index that nobody has locked was left by a killed process. A damaged pack is mended
 * under the shared lock: each file is replaced, at one stroke, by what it should have been.
 */
#pragma once

#include "abi/stored/pack.h"
#include "base/host/words.h"

#define PACK_ID_DIGITS 64

/* Opens it, making it if need be. On failure, says why and returns -errno. */
MUST_CHECK int store_open(void);

/* The directory of pack `id`, with `flock` done. -EWOULDBLOCK, -ENOENT or another -errno. */
MUST_CHECK int store_lock(int store, const char *id, int operation);
bool store_is_whole(int pack);
/* These need the exclusive lock. 0 or -errno. */
int store_empty(int pack);
int store_remove(int store, const char *id, int pack);

bool store_is_id(const char *name);
/* The ids of its packs, whole or not. */
struct words store_list(int store);
/* Removes what killed processes left, and the links to packs that are gone. */
void store_sweep(int store);
