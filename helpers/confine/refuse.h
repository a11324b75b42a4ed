/* How a helper gives up. Its parent shows the reason; see base/host/helper.h. */
#pragma once

#include "base/compiler.h"

PRINTF(1, 2) _Noreturn void refuse(const char *format, ...);

/* Returns `block`, or refuses if that is NULL. */
static inline void *allocated(void *block)
{
    if (!block)
        refuse("it takes too much memory");
    return block;
}
