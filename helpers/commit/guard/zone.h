/* What the name of a shared path says of whether the host would act on it. See docs/held.md. */
#pragma once

#include "abi/secrets/glob.h"

enum zone {
    ZONE_PLAIN,        /* as of a share itself */
    ZONE_DEPENDENCIES, /* others' packages, which bring dot-named files that nothing reads there */
    ZONE_GIT,          /* a .git directory, whose files are for git.h to judge */
    ZONE_HELD,
};

/* Of a file, given that of its directory. The path's text ends at its `len`. */
enum zone zone_of(enum zone parent, const struct shared_path *path, bool is_directory);
/* Would a directory of this name have, under a plain name, something that is held? */
bool zone_leads_to_held(const struct shared_path *path);
