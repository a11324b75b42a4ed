/*
 * create and run. The container's process, as an engine knows it, is the sandbox's warden: it exits
 * with the first program's status, and passes signals on to it.
 */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/host/message.h"
#include "base/host/resolve.h"
#include "base/host/signals.h"
#include "cmd/oci/console.h"
#include "cmd/oci/facade.h"
#include "cmd/oci/hooks.h"
#include "cmd/oci/log.h"
#include "cmd/oci/mounts.h"
#include "cmd/oci/namespaces.h"
#include "cmd/oci/resources.h"
#include "cmd/oci/seccomp.h"
#include "cmd/plan/plan.h"
#include "cmd/plan/process/environment.h"
#include "cmd/plan/process/user.h"
#include "cmd/plan/view/view.h"
#include "warden/sandbox.h"

/* A bundle, read. */
struct container {
    struct options options;
    struct plan plan;
    struct process_spec process;
    struct namespaces namespaces;
    struct resources resources;
    json_t *saved; /* what later commands need of it */
};

static int check_version(const char *version)
{
    if (version && strncmp(version, "1.", 2) == 0)
        return 0;
    return complain(-ENOTSUP, "ociVersion must be 1.x, not '%s'", version ?: "");
}

/* As runc does, this adds HOME if it is missing. The first of two variables would be the one read.
 */
static int plan_process(struct container *container)
{
    const struct process_spec *process = &container->process;
    struct plan *plan = &container->plan;
    struct options *options = &container->options;
    json_t *variables = json_object(), *value;
    const char *name;

    options->command = (char **)process->args.items;
    options->rootfs = plan->view.entries[0].host_path;
    options->user = word_printf("%u:%u", process->uid, process->gid);
    int error = user_choose(&plan->user, options);
    if (error)
        return error;

    json_object_set_new(variables, "HOME", json_sprintf("HOME=%s", plan->user.home));
    for (size_t i = 0; i < process->env.count; i++) {
        const char *variable = process->env.items[i];
        json_object_setn_new(variables, variable, strcspn(variable, "="), json_string(variable));
    }
    json_object_foreach(variables, name, value)
        words_add(&plan->env, json_string_value(value));

    plan->search_path = environment_get(&plan->env, "PATH") ?: DEFAULT_PATH;
    plan->view.program = options->command[0];
    plan->view.workdir = path_clean("/", process->cwd);
    plan->view.caller_directory = "";
    view_add(&plan->view, ENTRY_DIRECTORY, plan->view.workdir)->launch.mode = 0755;
    return 0;
}

static int read_bundle(struct container *container, const char *id)
{
    json_t *config = config_load("config.json");
    if (!config)
        return -EINVAL;

    json_t *linux_part = json_object_get(config, "linux");
    json_t *process = json_object_get(config, "process");
    struct text *attributes = &container->plan.container;

    container->saved = json_pack("{ss* so* so* sO*}", "bundle", getcwd(NULL, 0), "process",
                                 json_deep_copy(process), "hooks",
                                 json_deep_copy(json_object_get(config, "hooks")), "annotations",
                                 json_object_get(config, "annotations"));
    int error = check_version(config_text(config, "ociVersion"));
    error = error ?: process_spec_read(process, &container->process, attributes);
    error = error ?: namespaces_read(config, &container->namespaces);
    error = error ?: resources_read(linux_part, id, &container->resources, &container->options);
    error = error ?: hooks_read(config);
    error = error ?: mounts_read(config, &container->plan.view, attributes);
    error = error ?: seccomp_read(json_object_get(linux_part, "seccomp"), attributes);
    config_accept(config, "annotations");
    error = error ?: config_check_spent(config, "") ?: plan_process(container);
    if (!error && (!container->saved || attributes->failed))
        return complain_errno(-ENOMEM, "cannot read the bundle");
    if (!error)
        json_object_set_new(container->saved, "rootfs", json_string(container->options.rootfs));
    return error;
}

static const struct view *view;

static void sandbox_ready(void)
{
    if (facade_raise(view))
        sandbox_abort(NULL);
    log_ready();
}

static _Noreturn void become_warden(struct container *container, const struct record *record,
                                    const char *console_socket)
{
    struct options *options = &container->options;
    struct plan *plan = &container->plan;

    options->name = record->id;
    options->socket = record_socket(record);
    options->container = true;
    options->tty = container->process.terminal;
    /* What may be reached is for the network's own rules to say. */
    words_add(&options->allow, "0.0.0.0/0");
    words_add(&options->allow, "::/0");
    plan->options = options;
    if (is_hosts_root()) /* an engine that is a service has no HOME */
        setenv("XDG_CACHE_HOME", "/var/cache", false);
    if (resources_join(json_object_get(record->saved, "cgroups")) ||
        (console_socket && console_attach(console_socket, &container->process)) ||
        limits_choose(&plan->limits, options) ||
        resources_watch_memory(&container->resources, container->process.oom_score_adj,
                               &plan->limits) ||
        namespaces_enter(&container->namespaces))
        exit(OCI_FAILED);
    plan->hostname = container->namespaces.hostname;
    if (plan_complete(plan))
        exit(OCI_FAILED);
    view = &plan->view;
    live_on_ready(sandbox_ready);
    sandbox_run(plan);
}

static int launch(struct container *container, struct record *record,
                  const struct invocation *given)
{
    json_object_update(record->saved, container->saved);
    if (resources_make(&container->resources, json_object_get(record->saved, "cgroups")))
        return OCI_FAILED;

    pid_t warden = log_fork();
    if (warden == 0)
        become_warden(container, record, given->console_socket);
    if (warden < 0 || record_set_warden(record, warden) || log_await_ready(warden))
        return OCI_FAILED;

    json_t *state = record_state(record, CONTAINER_CREATING);
    return hooks_run(record->saved, "prestart", state) ||
           hooks_run(record->saved, "createRuntime", state) ||
           pid_file_write(given->pid_file, warden);
}

static const char *absolute(const char *path)
{
    return path && path[0] != '/' ? word_printf("%s/%s", getcwd(NULL, 0) ?: "", path) : path;
}

static int create(struct record *record, const struct invocation *relative, bool detached)
{
    static struct container container;
    struct invocation given = *relative;

    given.root = absolute(given.root);
    given.pid_file = absolute(given.pid_file);
    given.console_socket = absolute(given.console_socket);
    container.resources.by_systemd = given.systemd_cgroup;
    if (given.bundle && chdir(given.bundle))
        return complain_errno(-errno, "--bundle %s", given.bundle), OCI_FAILED;
    if (read_bundle(&container, given.id) || console_check(&given, &container.process, detached) ||
        record_create(record, given.root, given.id))
        return OCI_FAILED;

    int status = launch(&container, record, &given);
    scope_release(&container.resources.scope);
    if (status)
        oci_delete(record, &(struct invocation){.force = true});
    return status;
}

int oci_create(const struct invocation *given)
{
    struct record record;
    return create(&record, given, true);
}

/* Waits for the warden, which is our child, and passes it our signals. */
static int follow(pid_t warden)
{
    sigset_t set = SIGNAL_SET(ENDING_SIGNALS, SIGQUIT, SIGUSR1, SIGUSR2, SIGWINCH, SIGCHLD);
    int status = 0;

    sigprocmask(SIG_BLOCK, &set, NULL);
    while (waitpid(warden, &status, WNOHANG) == 0) {
        int signal = sigwaitinfo(&set, NULL);
        if (signal > 0 && signal != SIGCHLD)
            kill(warden, signal);
    }
    return status_in_shell(status);
}

int oci_run(const struct invocation *given)
{
    struct record record;

    if (create(&record, given, given->detach))
        return OCI_FAILED;
    int status = oci_start(&record, given);
    if (!status && given->detach)
        return 0;
    status = status ?: follow(record_pid(&record));
    return oci_delete(&record, &(struct invocation){.force = true}) ?: status;
}
