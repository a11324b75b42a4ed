#include "cmd/output.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/host/message.h"
#include "base/host/resolve.h"

struct way {
    const char *current; /* directory */
    bool is_relative;
    bool through_proc; /* whose links only the kernel can follow */
    const char *refused;
};

static const struct options *given;

void output_mind_shares(const struct options *options)
{
    given = options;
}

/* The share is spelled up to any of `ends`. */
static bool is_in_share(const char *link, const char *spelled, const char *ends)
{
    char real[PATH_MAX];

    return spelled && realpath(word_printf("%.*s", (int)strcspn(spelled, ends), spelled), real) &&
           path_is_within(link, real[1] ? real : "");
}

static bool is_shared(const char *link)
{
    for (size_t i = 0; given && i < given->volumes.count; i++)
        if (is_in_share(link, given->volumes.items[i], ":"))
            return true;
    return given &&
           (is_in_share(link, given->workspace, "") || is_in_share(link, given->rootfs, ""));
}

/* Such as /dev/stdout and /dev/fd. Anyone can make one in /dev/shm. */
static bool is_kernels(const char *link)
{
    return path_is_within(link, "/proc") ||
           (path_is_within(link, "/dev") && strrchr(link, '/') == link + strlen("/dev"));
}

static void check_step(void *context, const char *path, bool is_link, bool is_last)
{
    struct way *way = context;

    if (!is_link || way->refused)
        return;
    if (is_kernels(path))
        way->through_proc |= path_is_within(path, "/proc");
    else if (is_last || way->is_relative || path_is_within(path, way->current) || is_shared(path))
        way->refused = word_printf("%s", path);
}

int output_open(const char *path, int flags, mode_t mode)
{
    char current[PATH_MAX], real[PATH_MAX];
    struct way way = {.current = getcwd(current, sizeof current) ?: "/",
                      .is_relative = *path != '/'};
    struct open_how how = {flags | O_CLOEXEC | (flags & O_PATH ? 0 : O_NOCTTY),
                           flags & O_CREAT ? mode : 0, RESOLVE_NO_SYMLINKS};
    int error = resolve_path(way.is_relative ? word_printf("%s/%s", way.current, path) : path, real,
                             check_step, &way);

    if (way.refused)
        return complain(-ELOOP,
                        "%s is a symbolic link, which a sandbox may have made; to write where it "
                        "leads, give that path",
                        way.refused);
    if (error)
        return error;
    if (way.through_proc)
        how.resolve = 0;
    else if (!way.is_relative)
        path = word_printf("%s%s", real, !*real || strchr(path, '\0')[-1] == '/' ? "/" : "");

    int fd = (int)syscall(SYS_openat2, AT_FDCWD, path, &how, sizeof how);

    return fd < 0 ? -errno : fd;
}

int output_open_parent(const char *path, int flags)
{
    const char *slash = strrchr(path, '/');

    return output_open(word_printf("%.*s.", slash ? (int)(slash + 1 - path) : 0, path),
                       flags | O_DIRECTORY, 0);
}

bool output_is_stream(const char *path)
{
    struct stat followed, itself;

    if (stat(path, &followed) || lstat(path, &itself) || S_ISDIR(followed.st_mode))
        return false;
    return S_ISLNK(itself.st_mode) ? is_kernels(path) || path_is_within(path, "/dev/fd")
                                   : !S_ISREG(itself.st_mode);
}
