/* Some file systems take several spellings for one name: FAT, SMB, and any that folds case. */
#pragma once

#include <limits.h>

#include "abi/secrets/glob.h"

/* Has it the form of Windows' short names, such as GIT~1, which could stand for any name? */
bool is_short_name(const char *name);
/* The path in ASCII, as far as such a file system would take it so. False if that is the same. */
bool spelling_fold(const struct shared_path *path, char text[2 * PATH_MAX],
                   struct shared_path *out);
