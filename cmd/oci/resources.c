#include "cmd/oci/resources.h"

#include <errno.h>
#include <ftw.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "abi/warden/oom.h"
#include "base/host/message.h"
#include "base/host/procfs.h"
#include "base/host/resolve.h"
#include "warden/confine/cgroup.h"

#define CGROUPS        "/sys/fs/cgroup"
#define DEFAULT_PERIOD 100000
#define DEFAULT_SHARES 1024
#define REMOVE_TRIES   2000
#define REMOVE_PAUSE   1000 /* microseconds */

struct setting {
    const char *file, *value;
    enum {
        REQUIRED,
        DEFAULT, /* it asks for what a process has anyway */
        MEMORY,  /* failing that, the warden keeps the limit by itself */
    } need;
};

static bool is_unified(void)
{
    return access(CGROUPS "/cgroup.controllers", F_OK) == 0;
}

static struct setting *add(struct resources *resources, const char *file, const char *value)
{
    resources->settings = array_grow(resources->settings, resources->count, sizeof(struct setting));
    resources->settings[resources->count] = (struct setting){.file = file, .value = value};
    return &resources->settings[resources->count++];
}

static struct setting *add_number(struct resources *resources, const char *file, int64_t value)
{
    return add(resources, file, word_printf("%" PRId64, value));
}

static uint64_t host_memory(void)
{
    return (uint64_t)sysconf(_SC_PHYS_PAGES) * PAGE_BYTES;
}

/* `swap` is a limit on memory and swap together, and the warden's own limit counts both. */
static void read_memory(json_t *memory, struct resources *resources, struct options *options)
{
    int64_t limit = config_number(memory, "limit", 0);
    int64_t reservation = config_number(memory, "reservation", 0);
    int64_t swap = json_integer_value(json_object_get(memory, "swap"));

    options->memory = limit > 0 ? (uint64_t)limit : host_memory();
    resources->memory_limited = limit > 0;
    resources->memory_kept = true;
    if (limit > 0)
        add_number(resources, is_unified() ? "memory.max" : "memory.limit_in_bytes", limit)->need =
            MEMORY;
    if (limit > 0 && swap >= limit)
        add_number(resources, is_unified() ? "memory.swap.max" : "memory.memsw.limit_in_bytes",
                   is_unified() ? swap - limit : swap)
            ->need = MEMORY;
    if (swap < 0 || (limit > 0 && swap >= limit))
        config_accept(memory, "swap");
    if (reservation > 0)
        add_number(resources, is_unified() ? "memory.low" : "memory.soft_limit_in_bytes",
                   reservation);
    if (!is_unified() && json_is_integer(json_object_get(memory, "swappiness")))
        add_number(resources, "memory.swappiness", config_number(memory, "swappiness", 0));
}

static void read_cpu(json_t *cpu, struct resources *resources)
{
    int64_t shares = config_number(cpu, "shares", 0), quota = config_number(cpu, "quota", 0);
    int64_t period = config_number(cpu, "period", 0) ?: DEFAULT_PERIOD;
    const char *cpus = config_text(cpu, "cpus"), *nodes = config_text(cpu, "mems");

    /* v2's weights are 1 to 10,000, and v1's shares 2 to 262,144. */
    if (shares > 0 && is_unified())
        add_number(resources, "cpu.weight", 1 + (MIN(MAX(shares, 2), 262144) - 2) * 9999 / 262142)
            ->need = shares == DEFAULT_SHARES ? DEFAULT : REQUIRED;
    else if (shares > 0)
        add_number(resources, "cpu.shares", shares)->need =
            shares == DEFAULT_SHARES ? DEFAULT : REQUIRED;
    if (quota > 0 && is_unified()) {
        add(resources, "cpu.max", word_printf("%" PRId64 " %" PRId64, quota, period));
    } else if (quota > 0) {
        add_number(resources, "cpu.cfs_period_us", period);
        add_number(resources, "cpu.cfs_quota_us", quota);
    }
    if (cpus)
        add(resources, "cpuset.cpus", cpus);
    if (nodes)
        add(resources, "cpuset.mems", nodes);
}

static void read_unified(json_t *files, struct resources *resources)
{
    const char *file;
    json_t *value;
    void *next;

    json_object_foreach_safe(files, next, file, value) {
        const char *copy = word_printf("%s", file);
        if (!strchr(copy, '/') && strchr(copy, '.') && json_string_length(value))
            add(resources, copy, config_text(files, copy));
    }
}

int resources_read(json_t *linux_part, const char *id, struct resources *resources,
                   struct options *options)
{
    json_t *asked = json_object_get(linux_part, "resources");
    const char *path = config_text(linux_part, "cgroupsPath");
    int64_t pids = config_number(json_object_get(asked, "pids"), "limit", 0);

    read_memory(json_object_get(asked, "memory"), resources, options);
    read_cpu(json_object_get(asked, "cpu"), resources);
    if (is_unified())
        read_unified(json_object_get(asked, "unified"), resources);
    options->pids_limit = MAX(pids, 0);

    /* A guest can open none of the host's devices, and can map no huge page. */
    config_accept(asked, "devices");
    config_accept(asked, "hugepageLimits");

    resources->id = id;
    if (resources->by_systemd) {
        resources->path = path;
    } else if (path || resources->count) {
        const char *clean = path_clean("/", path ?: id);
        if (!clean[1])
            return complain(-EINVAL, "linux.cgroupsPath '%s' names no cgroup of its own", path);
        resources->path = clean + (!path || path[0] != '/');
    }
    return 0;
}

/* Prepares a parent, or a new child, for processes to join below. The host may refuse any of it. */
static void pass_down(const char *parent, const char *child)
{
    static const char *const controllers[] = {"+cpu", "+cpuset", "+io", "+memory", "+pids"};
    static const char *const inherited[] = {"cpuset.cpus", "cpuset.mems"};
    char text[PROC_TEXT_BYTES];

    if (is_unified()) {
        for (size_t i = 0; i < ARRAY_SIZE(controllers); i++)
            proc_write(word_printf("%s/cgroup.subtree_control", parent), controllers[i]);
        return;
    }
    for (size_t i = 0; i < ARRAY_SIZE(inherited); i++)
        if (proc_read(text, "%s/%s", child, inherited[i]) && text[0] == '\n' &&
            proc_read(text, "%s/%s", parent, inherited[i]))
            proc_write(word_printf("%s/%s", child, inherited[i]), text);
}

/* NULL if the host refuses. */
static const char *make_directories(const char *base, const char *path)
{
    char *rest = word_printf("%s", path);

    for (const char *name; (name = strsep(&rest, "/"));) {
        const char *child = word_printf("%s/%s", base, name);
        if (!*name)
            continue;
        if (mkdir(child, 0755) && errno != EEXIST)
            return NULL;
        pass_down(base, child);
        base = child;
    }
    return access(word_printf("%s/cgroup.procs", base), W_OK) ? NULL : base;
}

static int move_to(const char *directory, pid_t pid)
{
    /* In v1, `tasks` moves one thread, which spares a wait for every fork on the host. */
    const char *members = word_printf("%s/tasks", directory);

    if (access(members, F_OK))
        members = word_printf("%s/cgroup.procs", directory);
    return proc_write(members, word_printf("%d", pid));
}

/* The scope's own settings are systemd's, which may write them again at any time. */
static const char *make_in_scope(const char *directory, const struct scope *scope)
{
    const char *child = word_printf("%s/container", directory);

    if (strcmp(basename(directory), scope->unit) != 0 || mkdir(child, 0755))
        return NULL;
    if (!is_unified())
        pass_down(directory, child);
    if (move_to(child, scope->keeper))
        return NULL;
    if (is_unified()) /* which a cgroup cannot do while it has members */
        pass_down(directory, child);
    return child;
}

/* `line` is from /proc/PID/cgroup: an id, controllers, and a path. */
static const char *make_in_hierarchy(char *line, const struct resources *resources)
{
    strsep(&line, ":");
    const char *controllers = strsep(&line, ":");
    if (!line || (*controllers && is_unified()))
        return NULL;

    const char *name = strncmp(controllers, "name=", 5) ? controllers : controllers + 5;
    const char *mount =
        is_unified() ? CGROUPS : word_printf(CGROUPS "/%s", *name ? name : "unified");
    if (access(word_printf("%s/cgroup.procs", mount), F_OK))
        return NULL;
    if (resources->by_systemd)
        return make_in_scope(word_printf("%s%s", mount, line), &resources->scope);
    if (!*name && !is_unified()) /* it controls nothing, and is slow to join */
        return NULL;
    return make_directories(word_printf("%s%s", mount, resources->path[0] == '/' ? "" : line),
                            resources->path);
}

static int apply(struct resources *resources, const struct setting *setting, json_t *made)
{
    json_t *directory;
    size_t i;
    int error = -ENOENT;

    json_array_foreach(made, i, directory)
        if (error == -ENOENT)
            error = proc_write(word_printf("%s/%s", json_string_value(directory), setting->file),
                               setting->value);
    if (error && setting->need == MEMORY)
        resources->memory_kept = false;
    if (!error || setting->need != REQUIRED)
        return 0;
    return complain_errno(error, "cannot honour linux.resources by setting %s to %s in a cgroup",
                          setting->file, setting->value);
}

int resources_make(struct resources *resources, json_t *made)
{
    char text[PROC_TEXT_BYTES], *rest = text;
    int error = 0;

    if (!resources->path && !resources->by_systemd)
        return 0;
    if (resources->by_systemd && scope_start(&resources->scope, resources->path, resources->id))
        return -ECANCELED;
    proc_read(text, "/proc/%d/cgroup", resources->scope.keeper ?: getpid());
    for (char *line; (line = strsep(&rest, "\n"));) {
        const char *directory = make_in_hierarchy(line, resources);
        if (directory)
            json_array_append_new(made, json_string(directory));
    }
    if (!json_array_size(made))
        notice("this user cannot make a cgroup, so the container stays in the caller's");
    for (size_t i = 0; !error && i < resources->count; i++)
        error = apply(resources, &resources->settings[i], made);
    return error;
}

int resources_join(json_t *made)
{
    json_t *directory;
    size_t i;

    json_array_foreach(made, i, directory) {
        int error = move_to(json_string_value(directory), 0);
        if (error)
            return complain_errno(error, "cannot join %s", json_string_value(directory));
    }
    return 0;
}

/*
 * The host adds a thousandth of the limit to a process's size for each point of its score. So the
 * sentry, however large its files make it, comes after guests whose score is a thousand higher.
 */
int resources_watch_memory(const struct resources *resources, int oom_score, struct limits *limits)
{
    bool in_cgroup = resources->memory_limited && resources->memory_kept;
    int inherited = proc_own_oom_score(), guests = oom_score ?: inherited;
    int error = oom_score ? proc_set_oom_score(0, oom_score) : 0;

    if (error)
        return complain_errno(error, "cannot honour process.oomScoreAdj");
    /* The lowest score of all means never, which only a cgroup's limit makes safe for the host. */
    if (proc_set_oom_score(0, -OOM_SCORE_MAX + !(in_cgroup && guests < 0))) {
        proc_set_oom_score(0, MIN(inherited, guests));
        if (resources->memory_limited || !oom_score)
            guests = MIN(MAX(guests, proc_own_oom_score() + OOM_SCORE_MAX), OOM_SCORE_MAX);
    }
    limits->oom_score = guests;
    limits->host_keeps_memory = resources->memory_kept;
    if (in_cgroup)
        cgroup_adopt_own();
    return 0;
}

static int remove_one(const char *path, const struct stat *st, int kind, struct FTW *place)
{
    return kind == FTW_DP && rmdir(path) && errno != ENOENT ? errno : 0;
}

int resources_remove(json_t *made)
{
    json_t *item;
    size_t i;

    json_array_foreach(made, i, item) {
        const char *directory = json_string_value(item) ?: "";
        int error = 0;

        /* A warden that was killed leaves a cgroup of its own below. */
        for (int tries = REMOVE_TRIES; rmdir(directory) && errno != ENOENT && tries--;) {
            if ((error = nftw(directory, remove_one, 4, FTW_DEPTH | FTW_PHYS)) != EBUSY)
                break;
            usleep(REMOVE_PAUSE);
        }
        if (error > 0 && access(directory, F_OK) == 0)
            return complain_errno(-error, "cannot remove the cgroup %s", directory);
    }
    return 0;
}
