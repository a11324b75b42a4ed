/* The sentry's side of a live sandbox: see abi/warden/live.h. */
#pragma once

#include "abi/warden/launch.h"

/* Takes requests from now on. `launch` gives their defaults, and is kept. */
void live_start(const struct launch *launch);
