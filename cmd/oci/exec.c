/* exec. What the engine takes for the new process stands in for it, as `cordon exec` does. */
#include <unistd.h>

#include "cmd/live/client.h"
#include "cmd/oci/console.h"
#include "cmd/oci/log.h"
#include "cmd/oci/resources.h"

/* Without --process, it is the container's first with what the options change. */
static json_t *find_process(const struct record *record, const struct invocation *given)
{
    if (given->process)
        return config_load(given->process);

    json_t *process = json_object_get(record->saved, "process"), *args = json_array();
    for (char **word = given->rest; *word; word++)
        json_array_append_new(args, json_string(*word));
    json_object_set_new(process, "args", args);
    json_object_set_new(process, "terminal", json_false());
    return process;
}

static void describe(struct text *request, const struct process_spec *process,
                     const struct invocation *given)
{
    for (size_t i = 0; i < process->args.count; i++)
        fields_add(request, "arg", process->args.items[i]);
    for (size_t i = 0; i < process->env.count; i++)
        fields_add(request, "env", process->env.items[i]);
    for (size_t i = 0; i < given->env.count; i++)
        fields_add(request, "env", given->env.items[i]);
    fields_add_number(request, "clear_env", 1);
    fields_add(request, "cwd", given->cwd ?: process->cwd);
    fields_add(request, "user", given->user ?: word_printf("%u:%u", process->uid, process->gid));
}

static void started(void *context, pid_t pid)
{
    log_ready();
}

int oci_exec(struct record *record, const struct invocation *given)
{
    AUTO_CALL struct live_call call = live_call_new(record_socket(record), "exec");
    json_t *object = oci_expect(record, CONTAINER_RUNNING) ? NULL : find_process(record, given);
    struct process_spec process;

    if (!object || process_spec_read(object, &process, &call.request) ||
        config_check_spent(object, "process"))
        return OCI_FAILED;
    process.terminal |= given->tty;
    if (console_check(given, &process, given->detach))
        return OCI_FAILED;
    describe(&call.request, &process, given);

    struct live_attachment how = {.terminal = process.terminal};
    if (!given->detach)
        return pid_file_write(given->pid_file, getpid()) ? OCI_FAILED : live_attach(&call, &how);

    pid_t stand_in = log_fork();
    if (stand_in)
        return stand_in < 0 || log_await_ready(stand_in) ||
               pid_file_write(given->pid_file, stand_in);
    if (resources_join(json_object_get(record->saved, "cgroups")) ||
        (given->console_socket && console_attach(given->console_socket, &process)))
        return OCI_FAILED;
    how.started = started;
    return live_attach(&call, &how);
}
