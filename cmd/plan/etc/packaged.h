/*
 * Which files in /etc are as a package shipped them. The test is of their bytes and not of their
 * names, so it passes what a package's script has copied there, and nothing that has been edited.
 */
#pragma once

#include <sys/stat.h>

#include "base/host/table.h"

struct etc_file {
    const char *path;
    mode_t mode;
    struct timespec modified;
    const char *bytes; /* or a link's target */
    size_t len;
    bool is_packaged;
};

/* A file that the package manager changes whenever it acts. NULL if none is known. */
const char *packages_witness(void);
/* Sets `is_packaged` in each regular file of the table that is. */
void packages_vouch(const struct table *files);
