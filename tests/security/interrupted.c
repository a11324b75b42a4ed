/*
 * Linked into a test build of cordon-commit. Of the calls by which it changes a file, the one
 * numbered $GIT_TEST_STEP ends it instead, or if that is negative, fails for want of space. Only
 * git's variables and a few others reach it.
 */
#include <errno.h>
#include <stdbool.h>
#include <stdlib.h>

static bool is_the_step(void)
{
    static long count;
    long step = strtol(getenv("GIT_TEST_STEP") ?: "0", NULL, 10);

    if (++count == step)
        _Exit(1);
    if (count == -step)
        errno = ENOSPC;
    return count == -step;
}

/* One signature can pass on the arguments of each. */
typedef long call(long a, long b, long c, long d, long e);

#define COUNTED(name)                                                                              \
    call __real_##name, __wrap_##name;                                                             \
    long __wrap_##name(long a, long b, long c, long d, long e)                                     \
    {                                                                                              \
        return is_the_step() ? -1 : __real_##name(a, b, c, d, e);                                  \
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
COUNTED(pwritev64v2)
