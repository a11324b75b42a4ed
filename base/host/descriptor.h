/* A host descriptor that is closed at the end of its scope. */
#pragma once

#include <unistd.h>

#include "base/compiler.h"

static inline void fd_close_at(const int *fd)
{
    if (*fd >= 0)
        close(*fd);
}
#define AUTO_CLOSE CLEANUP(fd_close_at)
