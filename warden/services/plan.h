/* The plan of the one sandbox that this process keeps. Only the warden's own .c files include it.
 */
#pragma once

#include "abi/plan/plan.h"

extern struct plan plan;
extern const struct options *options; /* the plan's; or until there is one, the user's */
