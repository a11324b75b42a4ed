/* `cordon kept`, and the bounds on what is kept. */
#pragma once

#include "abi/stored/kept.h"

/* Prints them, newest first; or removes them. Returns the exit status. */
int kept_list(bool prunes);
/* Removes what is past the bounds, and says so. Spares all that was named at `since` or later. */
void kept_evict(nanos since);
