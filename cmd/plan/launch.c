/* Describes the sandbox to the sentry: see abi/warden/launch.h. */
#include <string.h>
#include <sys/stat.h>

#include "cmd/plan/plan.h"

static launch_string add_string(struct text *strings, const char *string)
{
    launch_string start = strings->len;

    text_append_string(strings, string);
    return start;
}

static launch_string add_text(struct text *strings, const struct view_entry *entry)
{
    launch_string start = strings->len;

    if (entry->launch.kind != ENTRY_TEXT || !entry->launch.size)
        return add_string(strings, entry->text);
    text_append(strings, entry->text, entry->launch.size);
    return start;
}

static struct launch_list add_list(struct text *strings, const char *const *items, size_t count)
{
    struct launch_list list = {.first = strings->len, .count = count};

    for (size_t i = 0; i < count; i++)
        add_string(strings, items[i]);
    list.len = strings->len - list.first;
    return list;
}

static struct launch_list add_command_rules(struct text *strings, const struct options *options)
{
    struct launch_list deny = add_list(strings, options->deny_exec.items, options->deny_exec.count);
    struct launch_list ask = add_list(strings, options->ask_exec.items, options->ask_exec.count);

    return (struct launch_list){deny.first, deny.len + ask.len, deny.count + ask.count};
}

static void describe_process(struct launch *launch, struct text *strings, const struct plan *plan)
{
    char **command = plan->options->command;
    size_t count = 0;

    while (command[count])
        count++;
    launch->uid = plan->user.uid;
    launch->gid = plan->user.gid;
    umask(launch->umask = umask(0));
    launch->groups = strings->len;
    launch->group_count = plan->user.group_count;
    text_append(strings, plan->user.groups, plan->user.group_count * sizeof(gid_t));
    launch->hostname = add_string(strings, plan->hostname);
    launch->workdir = add_string(strings, plan->view.workdir);
    launch->program = add_string(strings, plan->view.program);
    launch->search_path = add_string(strings, plan->search_path);
    launch->caller_directory = add_string(strings, plan->view.caller_directory);
    launch->trusted = add_string(strings, plan->trusted.data ?: "");
    launch->spare_roots = add_string(strings, plan->spare_roots.data ?: "");
    launch->argv = add_list(strings, (const char *const *)command, count);
    launch->setup = add_list(strings, plan->options->setup.items, plan->options->setup.count);
    launch->hide = add_list(strings, plan->options->hide.items, plan->options->hide.count);
    launch->show = add_list(strings, plan->options->show.items, plan->options->show.count);
    launch->command_rules = add_command_rules(strings, plan->options);
    launch->envp = add_list(strings, plan->env.items, plan->env.count);
    memcpy(launch->closed_stdio, plan->closed_stdio, sizeof launch->closed_stdio);
}

static void describe_spill(struct launch *launch, struct text *strings, const struct plan *plan)
{
    const struct spill *spill = &plan->spill;
    /* What a container prints is its own. */
    const char *memory = plan->container.len ? "" : show_size(plan->limits.memory);

    launch->spill_room = spill->room;
    launch->spill_can_execute = spill->can_execute;
    launch->memory_name = add_string(strings, memory);
    launch->disk_name = add_string(strings, spill->limit ?: "");
    launch->spill_path = add_string(strings, spill->path ?: "");
    launch->spill_obstacle = add_string(strings, spill->obstacle ?: "");
}

void plan_describe_launch(struct plan *plan)
{
    const struct options *options = plan->options;
    AUTO_TEXT struct text entries = {0}, strings = {0};
    struct launch launch = {
        /* The sentry can only pace the reads that it sees. */
        .fast_paths = options->fast_paths == PATHS_ON && !options->io_rate,
        .rewrite = options->fast_paths != PATHS_OFF,
        .trace = options->trace,
        .stats = options->stats,
        .audit = options->audit != NULL,
        .sudo = options->sudo,
        .ssh_agent = options->ssh_agent,
        .network = options_open_network(options),
        .cpus = CPU_COUNT(&plan->limits.cpus),
        .memory = plan->limits.memory,
        .threads = plan->limits.threads,
        .disk = options->disk,
        .max_output = options->max_output,
        .io_rate = options->io_rate,
        .entry_count = plan->view.count,
    };

    describe_process(&launch, &strings, plan);
    describe_spill(&launch, &strings, plan);
    launch.container = (struct launch_list){.first = strings.len, .len = plan->container.len};
    text_append(&strings, plan->container.data, plan->container.len);
    for (size_t i = 0; i < plan->view.count; i++) {
        struct launch_entry entry = plan->view.entries[i].launch;
        entry.path = add_string(&strings, plan->view.entries[i].path);
        entry.text = add_text(&strings, &plan->view.entries[i]);
        text_append(&entries, &entry, sizeof entry);
    }
    text_append(&plan->launch, &launch, offsetof(struct launch, entries));
    text_append(&plan->launch, entries.data, entries.len);
    text_append(&plan->launch, strings.data, strings.len);
    plan->launch.failed |= entries.failed || strings.failed;
}
