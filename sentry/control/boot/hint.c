/* Notices what the guest looks for in vain, in case the host has it and an option would share it.
 */
#include <string.h>

#include "abi/warden/client.h"
#include "sentry/control/boot/boot.h"
#include "sentry/exec/sudo_hint.h"
#include "vfs/core/caller.h"
#include "vfs/core/path.h"

#define EARLY_MAX 64 /* a program that wants a file of the caller's directory asks for it early */
#define LAST_MAX  16 /* and one that fails for want of any other does so soon after */

static const char *caller_directory, *start_directory;
static struct path start;
static unsigned early_count;

static bool sees_host; /* the root is the host's system, and no image */
static char last[LAST_MAX][256];
static unsigned last_count;

/* What follows `directory` in `path`, or NULL. */
static const char *below(const char *path, const char *directory)
{
    size_t len = strlen(directory);
    return strncmp(path, directory, len) == 0 && path[len] == '/' ? path + len + 1 : NULL;
}

static void tell_if_callers(const char *path)
{
    const char *rest = NULL;

    if (path[0] == '/')
        rest = below(path, caller_directory) ?: below(path, start_directory);
    else if (path_equal(caller->fs->cwd, start))
        rest = path;

    /* Programs try their dot files unasked, and need none of them. */
    if (!rest || !*rest || *rest == '/' || (rest != path && *rest == '.'))
        return;
    warden_tell(REQUEST_MISSED, 0, rest, strlen(rest));
    early_count++;
}

/* /bin is not among them: it ends the usual PATH, so a miss there is a command that was not found.
 */
static void remember(const char *path)
{
    static const char *const sandboxs_own[] = {"/usr", "/lib",  "/lib64", "/sbin", "/etc",
                                               "/dev", "/proc", "/sys",   "/run"};

    for (size_t i = 0; i < ARRAY_SIZE(sandboxs_own); i++)
        if (below(path, sandboxs_own[i]))
            return;
    if (strlen(path) < sizeof last[0])
        memcpy(last[last_count++ % LAST_MAX], path, strlen(path) + 1);
}

static void missed(const char *path)
{
    sudo_hint(path);
    if (*caller_directory && early_count < EARLY_MAX)
        tell_if_callers(path);
    if (sees_host && path[0] == '/')
        remember(path);
}

void boot_tell_last_misses(void)
{
    for (unsigned i = 1; i <= MIN(last_count, LAST_MAX); i++) {
        const char *path = last[(last_count - i) % LAST_MAX];

        warden_tell(REQUEST_MISSED, 0, path, strlen(path));
    }
}

void boot_watch_misses(const struct launch *launch)
{
    for (uint32_t i = 0; i < launch->entry_count; i++)
        sees_host |= launch->entries[i].public_only;
    caller_directory = launch_text(launch, launch->caller_directory);
    start_directory = launch_text(launch, launch->workdir);
    if (*caller_directory)
        start = path_get(caller->fs->cwd);
    miss_observer = missed;
}
