/* The commands that move a container through its life, once it is created. */
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/pidfd.h>

#include "abi/warden/container.h"
#include "base/host/message.h"
#include "base/host/process.h"
#include "cmd/live/client.h"
#include "cmd/oci/commands.h"
#include "cmd/oci/hooks.h"
#include "cmd/oci/resources.h"

/* A warden that has not run for this long, while it ends a container, is stuck and is killed. */
#define STUCK_MS 30000

int oci_expect(const struct record *record, enum container_status wanted)
{
    enum container_status status = record_status(record);

    if (status == wanted)
        return 0;
    return complain(OCI_FAILED, "container not %s: %s is %s", record_status_name(wanted),
                    record->id, record_status_name(status));
}

/* The status is noted first, since a short program may be gone, and deleted, before the reply. */
static int change(struct record *record, enum container_status from, const char *op,
                  enum container_status to)
{
    AUTO_CALL struct live_call call = live_call_new(record_socket(record), op);

    if (oci_expect(record, from) || record_set_status(record, to))
        return OCI_FAILED;
    int error = live_ask(&call);
    if (!error || error == -ESHUTDOWN)
        return 0;
    complain(0, "cannot %s %s: %s", op, record->id, live_explain(&call, error));
    record_set_status(record, from);
    return OCI_FAILED;
}

int oci_start(struct record *record, const struct invocation *given)
{
    if (change(record, CONTAINER_CREATED, CONTAINER_OP_START, CONTAINER_RUNNING))
        return OCI_FAILED;
    hooks_run(record->saved, "poststart", record_state(record, CONTAINER_RUNNING));
    return 0;
}

int oci_pause(struct record *record, const struct invocation *given)
{
    return change(record, CONTAINER_RUNNING, "pause", CONTAINER_PAUSED);
}

int oci_resume(struct record *record, const struct invocation *given)
{
    return change(record, CONTAINER_PAUSED, "unpause", CONTAINER_RUNNING);
}

/* A number, or a name with or without SIG. -1 if it is neither. */
static int parse_signal(const char *text)
{
    const char *name = strncasecmp(text, "SIG", 3) ? text : text + 3;
    char *end;
    long number = strtol(text, &end, 10);

    if (end > text && !*end)
        return number >= 0 && number < NSIG ? (int)number : -1;
    for (int signal = 1; signal < NSIG; signal++)
        if (sigabbrev_np(signal) && strcasecmp(name, sigabbrev_np(signal)) == 0)
            return signal;
    return -1;
}

/* The warden bounds the wait for the sentry, and takes as long as the last writes need. */
static bool await_last_writes(const struct record *record)
{
    for (nanos before = -1, used; (used = process_cpu_time(record_pid(record))) != before;
         before = used)
        if (record_await_end(record, STUCK_MS))
            return true;
    return false;
}

static void end_container(const struct record *record)
{
    enum container_status status = record_status(record);
    AUTO_CALL struct live_call call = live_call_new(record_socket(record), "stop");

    fields_add_number(&call.request, "kill", 1);

    bool asked = (status == CONTAINER_RUNNING || status == CONTAINER_PAUSED) && !live_send(&call);

    if (!(asked ? await_last_writes(record) : record_await_end(record, 0))) {
        pidfd_send_signal(record->warden, SIGKILL, NULL, 0);
        record_await_end(record, -1);
    }
}

int oci_kill(struct record *record, const struct invocation *given)
{
    int signal = parse_signal(given->rest[0] ?: "TERM");
    enum container_status status = record_status(record);

    if (signal < 0)
        return complain(OCI_FAILED, "there is no signal '%s'", given->rest[0]);
    if (status == CONTAINER_STOPPED)
        return given->all ? 0 : oci_expect(record, CONTAINER_RUNNING);
    if (signal == 0)
        return 0;
    if (signal == SIGKILL || status == CONTAINER_CREATED) {
        end_container(record);
        return 0;
    }

    AUTO_CALL struct live_call call = live_call_new(record_socket(record), "signal");
    fields_add_number(&call.request, "pid", given->all ? -1 : CONTAINER_FIRST_PID);
    fields_add_number(&call.request, "signal", signal);
    int error = live_ask(&call);
    if (error == -ESRCH || error == -ECONNREFUSED)
        return complain(OCI_FAILED, "container not running: %s is ending", record->id);
    if (error && error != -ESHUTDOWN)
        return complain(OCI_FAILED, "cannot signal %s: %s", record->id, live_explain(&call, error));
    return 0;
}

int oci_delete(struct record *record, const struct invocation *given)
{
    if (!given->force && record_status(record) != CONTAINER_CREATED &&
        oci_expect(record, CONTAINER_STOPPED))
        return OCI_FAILED;
    end_container(record);
    if (resources_remove(json_object_get(record->saved, "cgroups")) || record_remove(record))
        return OCI_FAILED;
    hooks_run(record->saved, "poststop", record_state(record, CONTAINER_STOPPED));
    return 0;
}
