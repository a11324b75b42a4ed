/* The warden's own network, as a container is to see it. */
#pragma once

#include "abi/warden/net.h"

struct surroundings surroundings_find(void);
