#include "bench/common/scratch.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>

bool scratch_make(char path[SCRATCH_PATH_MAX], const char *parent)
{
    snprintf(path, SCRATCH_PATH_MAX, "%s/cordon-bench-XXXXXX", parent);
    return mkdtemp(path);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    remove(path);
    return 0;
}

void scratch_remove(const char *path)
{
    nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}
