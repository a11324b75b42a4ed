/* From a kernel with nothing in it to a running sandbox. */
#pragma once

#include "abi/warden/launch.h"

/* Starts the first process in its tree. Ends the run if it cannot, and when that process ends. */
void sandbox_start(const struct launch *launch);
