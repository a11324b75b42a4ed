/* The warden of a sandbox that serves clients until it is stopped. */
#include <errno.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/pidfd.h>
#include <unistd.h>

#include "base/host/message.h"
#include "warden/changes/changes.h"
#include "warden/confine/guests.h"
#include "warden/limits/limits.h"
#include "warden/live/connection.h"
#include "warden/net/net.h"
#include "warden/oversight/oversight.h"
#include "warden/sandbox.h"
#include "warden/services/plan.h"

static void (*on_ready)(void);
static nanos started;
static bool paused, stopping;

void live_on_ready(void (*ready)(void))
{
    on_ready = ready;
}

void live_stop(int signal)
{
    stopping = true;
    sandbox_stop(signal);
}

static void serve_info(struct connection *connection)
{
    struct text *reply = &connection->reply;
    nanos now = time_now(), deadline = limits_deadline();

    fields_add(reply, "name", options->name);
    fields_add_number(reply, "pid", getpid());
    fields_add(reply, "state", paused ? "paused" : "running");
    fields_add_number(reply, "age_ms", (now - started) / MILLISECOND);
    if (deadline != NEVER)
        fields_add_number(reply, "left_ms", MAX(deadline - now, 0) / MILLISECOND);
    fields_add_number(reply, "uid", plan.user.uid);
    fields_add(reply, "workdir", plan.view.workdir);
    for (size_t i = 0; i < options->labels.count; i++)
        fields_add(reply, "label", options->labels.items[i]);
    connection_reply(connection);
}

static void serve_timeout(struct connection *connection)
{
    int64_t ms = fields_number(connection->request, "ms", -1);

    if (ms < 0 || ms > NEVER / 2 / MILLISECOND) {
        connection_fail(connection, -EINVAL, "a timeout needs a number of ms, or 0 for none");
        return;
    }
    limits_set_timeout(ms * MILLISECOND);
    connection_reply(connection);
}

static void complete_pause(void)
{
    list_for_each(connection, &connections, struct connection, link)
        if (!connection->answered && connection_asks(connection, "pause"))
            connection_reply(connection);
}

/* Whoever pauses a container may be about to copy its files from the host. */
static void serve_pause(struct connection *connection)
{
    paused = true;
    guests_freeze(FREEZE_PAUSED);
    if (!changes_flush_frozen(complete_pause))
        connection_reply(connection);
}

static void serve_unpause(struct connection *connection)
{
    paused = false;
    guests_thaw(FREEZE_PAUSED);
    connection_reply(connection);
}

/* For these the end is the answer. For any other it is a failure. */
static bool awaits_end(const struct connection *connection)
{
    return connection_asks(connection, "wait") || connection_asks(connection, "stop");
}

static void serve_stop(struct connection *connection)
{
    int messages = connection_fd(connection, "stderr");

    if (messages >= 0)
        dup2(messages, STDERR_FILENO);
    live_stop(fields_number(connection->request, "kill", 0) ? SIGKILL : 0);
}

static void serve_client(struct connection *connection)
{
    static const struct {
        const char *op;
        void (*serve)(struct connection *connection);
    } own[] = {
        {"info", serve_info},
        {"timeout", serve_timeout},
        {"pause", serve_pause},
        {"unpause", serve_unpause},
        {"stop", serve_stop},
        {"attend", clients_serve_attend},
        {"answer", clients_serve_answer},
    };

    if (connection_asks(connection, "wait") || (stopping && !awaits_end(connection)))
        return; /* live_finish answers it */
    for (size_t i = 0; i < ARRAY_SIZE(own); i++) {
        if (connection_asks(connection, own[i].op)) {
            own[i].serve(connection);
            return;
        }
    }
    net_describe_container();
    if (paused)
        connection_fail(connection, -EBUSY, "the sandbox is paused; see cordon unpause");
    else if (connection_asks(connection, "diff") || connection_asks(connection, "commit"))
        changes_serve_client(connection);
    else
        forward_request(connection);
}

/* The sentry's first message says that it has booted. */
void serve_live(struct request *request)
{
    if (!on_ready) {
        forward_reply(request);
        return;
    }
    if (connections_start(plan.listener, serve_client))
        sandbox_abort("cannot watch the sandbox's socket");
    TAKE(on_ready)();
}

static void owner_died(struct watch *watch, unsigned events)
{
    watch_stop(watch);
    live_stop(0);
}

int live_start(void)
{
    static struct watch owner = {.ready = owner_died};

    started = time_now();
    if (!options->die_with)
        return 0;
    owner.fd = pidfd_open((pid_t)MIN(options->die_with, INT32_MAX), 0);
    int error = owner.fd < 0 ? -errno : watch_set(&owner, EPOLLIN);
    return error ? complain_errno(error, "--die-with %lu", options->die_with) : 0;
}

void live_finish(const struct ending *ending)
{
    if (plan.socket_path)
        unlink(plan.socket_path);
    list_for_each(connection, &connections, struct connection, link) {
        if (connection->answered)
            continue;
        fields_add_number(&connection->reply, "exit", ending->status);
        if (ending->why)
            fields_add(&connection->reply, "message", ending->why);
        if (awaits_end(connection))
            connection_reply(connection);
        else
            connection_fail(connection, -ESHUTDOWN, NULL);
    }
}
