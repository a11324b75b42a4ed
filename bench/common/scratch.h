/* Temporary directories. */
#pragma once

#include "base/compiler.h"

#define SCRATCH_PATH_MAX 256

/* Makes an empty directory in `parent`. False, with errno, on failure. */
MUST_CHECK bool scratch_make(char path[SCRATCH_PATH_MAX], const char *parent);
/* Removes the directory and all in it. */
void scratch_remove(const char *path);
