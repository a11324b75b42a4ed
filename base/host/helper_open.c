/* Finds the programs that come with cordon: beside it in a build tree, or else in libexec. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>

#include "base/host/descriptor.h"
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
        int fd = open_formatted(O_RDONLY, "%s/%s%s", directory, places[i], name);
        if (fd != -ENOENT)
            return fd;
    }
    return -ENOENT;
}
