/* Notices when the guest looks for a file that may be in the caller's own, unshared, directory. */
#include <string.h>

#include "abi/warden/client.h"
#include "sentry/control/boot/boot.h"
#include "sentry/exec/sudo_hint.h"
#include "vfs/core/caller.h"
#include "vfs/core/path.h"

#define MISSES_MAX 64 /* a program that wants such a file asks for it early */

static const char *caller_directory, *start_directory;
static struct path start;
static unsigned misses;

/* What follows `directory` in `path`, or NULL. */
static const char *below(const char *path, const char *directory)
{
    size_t len = strlen(directory);
    return strncmp(path, directory, len) == 0 && path[len] == '/' ? path + len + 1 : NULL;
}

static void missed(const char *path)
{
    const char *rest = NULL;

    sudo_hint(path);
    if (path[0] == '/')
        rest = below(path, caller_directory) ?: below(path, start_directory);
    else if (path_equal(caller->fs->cwd, start))
        rest = path;

    /* Programs try their dot files unasked, and need none of them. */
    if (!rest || !*rest || (rest != path && *rest == '.'))
        return;
    warden_tell(REQUEST_MISSED, 0, rest, strlen(rest));
    if (++misses == MISSES_MAX)
        miss_observer = sudo_hint;
}

void boot_watch_misses(const struct launch *launch)
{
    caller_directory = launch_text(launch, launch->caller_directory);
    if (!*caller_directory)
        return;
    start_directory = launch_text(launch, launch->workdir);
    start = path_get(caller->fs->cwd);
    miss_observer = missed;
}
