/* /sys: one socket and one node, with a core for each of the sandbox's CPUs. */
#include <string.h>

#include "base/account.h"
#include "sentry/proc/cpu.h"
#include "sentry/proc/entry.h"
#include "sentry/task/machine.h"

static const struct cpu_cache *cache_of(const struct proc_view *view)
{
    return cpu_cache(view->place.number);
}

/* The CPUs that share the cache, or the core, that `view` is below. `one` starts as zeroes. */
static const uint64_t *sharing_cpus(const struct proc_view *view, uint64_t one[CPUS_MAX / 64])
{
    one[view->place.cpu / 64] = (uint64_t)1 << (view->place.cpu % 64);
    return cache_of(view)->level > 2 ? NULL : one;
}

static void show_all_mask(struct text *out)
{
    cpu_set_show_mask(NULL, out);
}

static void show_all_list(struct text *out)
{
    cpu_set_show_list(NULL, out);
}

static void show_sharing_mask(const struct proc_view *view, struct text *out)
{
    cpu_set_show_mask(sharing_cpus(view, (uint64_t[CPUS_MAX / 64]){0}), out);
}

static void show_sharing_list(const struct proc_view *view, struct text *out)
{
    cpu_set_show_list(sharing_cpus(view, (uint64_t[CPUS_MAX / 64]){0}), out);
}

DEFINE_SHOW(show_core_id, "%d", view->place.cpu)
DEFINE_SHOW(show_cache_id, "%d", cache_of(view)->level > 2 ? 0 : view->place.cpu)
DEFINE_SHOW(show_cache_type, "%s", cache_of(view)->type)
DEFINE_SHOW(show_cache_level, "%u", cache_of(view)->level)
DEFINE_SHOW(show_cache_size, "%luK", cache_of(view)->bytes / KIB)
DEFINE_SHOW(show_cache_line, "%u", cache_of(view)->line_bytes)
DEFINE_SHOW(show_cache_ways, "%u", cache_of(view)->ways)
DEFINE_SHOW(show_cache_sets, "%u", cache_of(view)->sets)
DEFINE_SHOW(show_kernel_max, "%d", CPUS_MAX - 1)
DEFINE_SHOW(show_memory_max, "%lu", machine_memory(NEVER).total)
DEFINE_SHOW(show_memory_current, "%lu", machine_memory(0).total - machine_memory(NEVER).free)
DEFINE_SHOW(show_pids_max, "%lu", machine_threads_max())
DEFINE_SHOW(show_pids_current, "%lu", account_used(ACCOUNT_THREADS))

static void show_node_meminfo(struct text *out)
{
    struct memory_use use = machine_memory(0);
    text_printf(out, "Node 0 MemTotal: %14lu kB\nNode 0 MemFree: %15lu kB\n", use.total / KIB,
                use.free / KIB);
    text_printf(out, "Node 0 MemUsed: %15lu kB\n", (use.total - use.free) / KIB);
}

static bool select_cache(const struct proc_view *view, int index, struct proc_place *place)
{
    place->number = index;
    return cpu_cache(index)->level != 0;
}

static bool select_cpu(const struct proc_view *view, int cpu, struct proc_place *place)
{
    place->cpu = cpu;
    return (unsigned)cpu < machine_cpus();
}

static const struct proc_family caches = {.select = select_cache};
static const struct proc_family cpus = {.select = select_cpu};

static const struct proc_entry cache_entries[] = {
    PROC_FILE("id", show_cache_id),
    PROC_FILE("type", show_cache_type),
    PROC_FILE("level", show_cache_level),
    PROC_FILE("size", show_cache_size),
    PROC_FILE("coherency_line_size", show_cache_line),
    PROC_FILE("ways_of_associativity", show_cache_ways),
    PROC_FILE("number_of_sets", show_cache_sets),
    PROC_FILE("shared_cpu_map", show_sharing_mask),
    PROC_FILE("shared_cpu_list", show_sharing_list),
    PROC_NUMBER("physical_line_partition", 1),
    {0},
};

static const struct proc_entry topology_entries[] = {
    PROC_FILE("core_id", show_core_id),
    PROC_FILE("core_cpus", show_sharing_mask),
    PROC_FILE("core_cpus_list", show_sharing_list),
    PROC_FILE("thread_siblings", show_sharing_mask),
    PROC_FILE("thread_siblings_list", show_sharing_list),
    PROC_GLOBAL("core_siblings", show_all_mask),
    PROC_GLOBAL("core_siblings_list", show_all_list),
    PROC_GLOBAL("package_cpus", show_all_mask),
    PROC_GLOBAL("package_cpus_list", show_all_list),
    PROC_NUMBER("physical_package_id", 0),
    PROC_NUMBER("die_id", 0),
    {0},
};

static const struct proc_entry one_cpu_entries[] = {
    PROC_NUMBER("online", 1),
    PROC_DIR("topology", topology_entries),
    PROC_TREE("cache", PROC_FAMILY("index", caches, cache_entries)),
    PROC_LINK("node0", "../../node/node0"),
    {0},
};

static const struct proc_entry cpu_entries[] = {
    PROC_GLOBAL("online", show_all_list),
    PROC_GLOBAL("possible", show_all_list),
    PROC_GLOBAL("present", show_all_list),
    PROC_TEXT("offline", "\n"),
    PROC_FILE("kernel_max", show_kernel_max),
    PROC_FAMILY("cpu", cpus, one_cpu_entries),
    {0},
};

static const struct proc_entry node_entries[] = {
    PROC_NUMBER("online", 0),
    PROC_NUMBER("possible", 0),
    PROC_NUMBER("has_cpu", 0),
    PROC_NUMBER("has_memory", 0),
    PROC_TREE("node0", PROC_GLOBAL("cpumap", show_all_mask), PROC_GLOBAL("cpulist", show_all_list),
              PROC_GLOBAL("meminfo", show_node_meminfo), PROC_NUMBER("distance", 10)),
    {0},
};

static const struct proc_entry system_entries[] = {
    PROC_DIR("cpu", cpu_entries),
    PROC_DIR("node", node_entries),
    PROC_TREE("clocksource", PROC_TREE("clocksource0", PROC_TEXT("current_clocksource", "host\n"),
                                       PROC_TEXT("available_clocksource", "host \n"))),
    {0},
};

/* The sandbox's limits, where programs that know about containers look for them. */
static const struct proc_entry cgroup_entries[] = {
    PROC_TEXT("cgroup.controllers", "cpuset cpu memory pids\n"),
    PROC_TEXT("cpu.max", "max 100000\n"),
    PROC_GLOBAL("cpuset.cpus.effective", show_all_list),
    PROC_FILE("memory.max", show_memory_max),
    PROC_TEXT("memory.high", "max\n"),
    PROC_FILE("memory.current", show_memory_current),
    PROC_FILE("pids.max", show_pids_max),
    PROC_FILE("pids.current", show_pids_current),
    {0},
};

/* The advice that asks for huge pages reaches the host, which may or may not follow it. */
static const struct proc_entry huge_page_entries[] = {
    PROC_TEXT("enabled", "always [madvise] never\n"),
    PROC_NUMBER("hpage_pmd_size", 2097152),
    {0},
};

static const struct proc_entry no_entries[] = {{0}};

const struct proc_entry sys_root[] = {
    PROC_DIR("block", no_entries),
    PROC_TREE("devices", PROC_DIR("system", system_entries)),
    PROC_TREE("fs", PROC_DIR("cgroup", cgroup_entries)),
    PROC_TREE("kernel", PROC_TREE("mm", PROC_DIR("transparent_hugepage", huge_page_entries),
                                  PROC_DIR("hugepages", no_entries))),
    {0},
};
