#include "warden/confine/cgroup.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/host/procfs.h"
#include "base/host/words.h"

#define PREFIX "cordon-"

/*
 * The cgroup's limit lies this far past the sandbox's. So it is nearly always the warden that
 * chooses a victim, and the sentry has room to hand changes over when everything else is full.
 */
#define MARGIN_MIN   (16 * MIB)
#define MARGIN_SHARE 8

struct version {
    const char *marker; /* before the path in /proc/self/cgroup */
    const char *mount;
    const char *limit, *swap_limit, *events, *members, *usage;
    const char *active_cache, *inactive_cache; /* in memory.stat */
    bool swap_includes_memory;
};

/* In v1, `tasks` moves one thread, which spares a wait for every fork on the host. */
static const struct version versions[] = {
    {":memory:", "/sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.memsw.limit_in_bytes",
     "memory.oom_control", "tasks", "memory.usage_in_bytes", "total_active_file ",
     "total_inactive_file ", true},
    {"0::", "/sys/fs/cgroup", "memory.max", "memory.swap.max", "memory.events", "cgroup.procs",
     "memory.current", "active_file ", "inactive_file ", false},
};

static const struct version *version;
static const char *directory;
static bool adopted;
static uint64_t earlier_kills;

static const char *find_own_directory(void)
{
    char text[PROC_TEXT_BYTES];

    proc_read(text, "/proc/self/cgroup");
    for (version = versions; version < versions + ARRAY_SIZE(versions); version++) {
        const char *path = strstr(text, version->marker);
        if (path) {
            path += strlen(version->marker);
            return word_printf("%s%.*s", version->mount, (int)strcspn(path, "\n"), path);
        }
    }
    return NULL;
}

/* A warden that was killed leaves its cgroup, empty. The kernel removes no other kind. */
static void remove_abandoned(const char *parent)
{
    AUTO_DIR DIR *siblings = opendir(parent);

    for (const struct dirent *entry; siblings && (entry = readdir(siblings));) {
        if (strncmp(entry->d_name, PREFIX, strlen(PREFIX)) != 0)
            continue;
        char *end;
        pid_t warden = (pid_t)strtol(entry->d_name + strlen(PREFIX), &end, 10);
        if (!*end && warden > 0 && (warden == getpid() || (kill(warden, 0) && errno == ESRCH)))
            unlinkat(dirfd(siblings), entry->d_name, AT_REMOVEDIR);
    }
}

static int set(const char *name, uint64_t value)
{
    return proc_write(word_printf("%s/%s", directory, name), word_printf("%" PRIu64, value));
}

const char *cgroup_create(uint64_t memory)
{
    const char *parent = find_own_directory();
    if (!parent || access(parent, W_OK))
        return NULL;

    const char *path = word_printf("%s/" PREFIX "%d", parent, getpid());
    remove_abandoned(parent);
    if (mkdir(path, 0755))
        return NULL;
    directory = path;
    memory += MIN(MAX(memory / MARGIN_SHARE, MARGIN_MIN), UINT64_MAX - memory);
    if (set(version->limit, memory)) {
        cgroup_remove();
        return NULL;
    }

    /* The file is missing if swap is not accounted. Sampling counts it in any case. */
    set(version->swap_limit, version->swap_includes_memory ? memory : 0);
    return word_printf("%s/%s", directory, version->members);
}

void cgroup_adopt_own(void)
{
    directory = find_own_directory();
    adopted = true;
    earlier_kills = cgroup_kill_count();
}

void cgroup_remove(void)
{
    if (directory && !adopted)
        rmdir(directory);
    directory = NULL;
}

uint64_t cgroup_kill_count(void)
{
    char text[PROC_TEXT_BYTES];

    if (!directory || !proc_read(text, "%s/%s", directory, version->events))
        return 0;
    return proc_number(text, "oom_kill ") - earlier_kills;
}

uint64_t cgroup_memory_used(void)
{
    char usage[PROC_TEXT_BYTES], stat[PROC_TEXT_BYTES];

    if (!directory || !proc_read(usage, "%s/%s", directory, version->usage) ||
        !proc_read(stat, "%s/memory.stat", directory))
        return 0;
    uint64_t used = strtoull(usage, NULL, 10);
    uint64_t cached =
        proc_number(stat, version->active_cache) + proc_number(stat, version->inactive_cache);
    return used - MIN(cached, used);
}
