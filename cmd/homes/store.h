/*
 * The user's homes, in $XDG_DATA_HOME/cordon/homes. Each is a directory NAME.cordon-home, an ending
 * that hides it in any share (abi/secrets/names.c). Only its `files` is a guest's to change:
 *
 *     version   a symbolic link to "1", which is made in one step
 *     files/    what the guest sees
 *     turn      an empty file, by whose locks the runs that share the home take turns
 *
 * A run holds a shared flock on the directory, and sets its time. Removal takes an exclusive one.
 */
#pragma once

#include "base/host/words.h"

#define HOME_ENDING   ".cordon-home"
#define HOME_NAME_MAX 64

struct home {
    const char *files, *turn; /* absolute */
};

/* The directory of them all, which need not exist. If there is no such place, says so: NULL. */
const char *homes_directory(void);
/* Says why not. */
bool home_name_is_valid(const char *name);

/* Makes it if need be. It is in use until the process ends. On failure, says why: -errno. */
MUST_CHECK int home_open(const char *name, struct home *home);
