/* Where files go that outgrow memory, and how much of them. No file is made here. */
#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>

#include "base/host/cache.h"
#include "base/host/descriptor.h"
#include "base/host/message.h"
#include "cmd/plan/plan.h"

#define ROOM_MAX ((uint64_t)1 << 60)

/* Returns what is wrong with it, or NULL. */
static const char *use_directory(struct spill *spill, const char *path, uint64_t disk)
{
    AUTO_CLOSE int fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    struct statfs fs;

    spill->path = path;
    if (fd < 0 || fstatfs(fd, &fs) || faccessat(fd, ".", W_OK, AT_EACCESS))
        return strerror(errno);
    if (fs.f_type == TMPFS_MAGIC || fs.f_type == RAMFS_MAGIC)
        return "it is in memory itself";
    spill->room = MIN(disk ?: page_down(fs.f_bavail / 2 * fs.f_frsize), ROOM_MAX);
    if (!spill->room)
        return strerror(ENOSPC);
    spill->can_execute = !(fs.f_flags & ST_NOEXEC);
    spill->directory = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    return NULL;
}

static const char *use_cache(struct spill *spill, uint64_t disk)
{
    char path[PATH_MAX];

    spill->path = "a cache directory";
    if (!cache_path(path, "/cordon", ""))
        return "neither HOME nor XDG_CACHE_HOME is set";
    if (access(path, F_OK))
        cache_make();
    return use_directory(spill, word_printf("%s", path), disk);
}

int plan_spill(struct plan *plan)
{
    const struct options *options = plan->options;
    struct spill *spill = &plan->spill;

    if (options->spill && strcmp(options->spill, "off") == 0) {
        spill->obstacle = "--spill is off";
    } else if (options->spill) {
        const char *fault = use_directory(spill, options->spill, options->disk);
        if (fault)
            return complain(-EINVAL, "--spill %s: %s", options->spill, fault);
    } else {
        const char *fault = use_cache(spill, options->disk);
        if (fault)
            spill->obstacle =
                word_printf("they cannot spill to %s: %s; see --spill", spill->path, fault);
    }
    if (options->disk)
        spill->limit = word_printf("--disk %s", show_size(options->disk));
    else if (spill->room)
        spill->limit = word_printf("--disk %s (half of what was free in %s)",
                                   show_size(spill->room), spill->path);
    return 0;
}
