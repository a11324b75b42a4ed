/* Finds the programs that come with cordon: beside it in a build tree, or else in libexec. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/host/helper.h"

int helper_open(const char *name)
{
    static const char *const places[] = {"", HELPERS_FROM_BINDIR "/"};
    static char directory[PATH_MAX];

    if (!directory[0]) {
        if (readlink("/proc/self/exe", directory, sizeof directory - 1) < 0)
            return -errno;
        *strrchr(directory, '/') = '\0';
    }
    for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
        char path[2 * PATH_MAX];
        snprintf(path, sizeof path, "%s/%s%s", directory, places[i], name);
        int fd = open(path, O_RDONLY | O_CLOEXEC);
        if (fd >= 0 || errno != ENOENT)
            return fd >= 0 ? fd : -errno;
    }
    return -ENOENT;
}
