/*
 * Preloaded into the warden. Of the calls by which it changes a file, the one numbered $STEP kills
 * it instead, or if $STEP is negative, fails for want of space.
 */
#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>

static bool is_the_step(void)
{
    static long count;
    long step = strtol(getenv("STEP") ?: "0", NULL, 10);

    if (++count == step)
        raise(SIGKILL);
    if (count == -step)
        errno = ENOSPC;
    return count == -step;
}

/* No header declares these here, so one signature can pass on the arguments of each. */
typedef long call(long a, long b, long c, long d, long e);

#define COUNTED(name)                                                                              \
    call name;                                                                                     \
    long name(long a, long b, long c, long d, long e)                                              \
    {                                                                                              \
        return is_the_step() ? -1 : ((call *)dlsym(RTLD_NEXT, #name))(a, b, c, d, e);              \
    }

COUNTED(linkat)
COUNTED(renameat)
COUNTED(renameat2)
COUNTED(unlinkat)
COUNTED(mkdirat)
COUNTED(symlinkat)
COUNTED(fchmod)
COUNTED(fchmodat)
COUNTED(futimens)
COUNTED(pwrite64)
