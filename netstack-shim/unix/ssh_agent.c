/* The guest's SSH_AUTH_SOCK. The sentry only frames the messages: see abi/warden/ssh.h. */
#include "netstack-shim/unix/unix.h"

#include <errno.h>

#include "abi/warden/client.h"
#include "abi/warden/ssh.h"
#include "netstack-shim/core/session.h"
#include "vfs/core/path.h"
#include "vfs/tree/tree.h"

struct client {
    struct session session;
    struct list link; /* on `waiting` */
    struct text binds;
};

static struct socket *listener;
static struct list waiting;
static struct client *served; /* NULL if it has gone */

static void on_answer(struct warden_query *answered, long result, const void *reply, int fd);
static struct warden_query query = {.answered = on_answer};

static void reply_failure(struct client *client)
{
    session_reply(&client->session, &(uint8_t){SSH_AGENT_FAILURE}, 1);
}

static void serve_next(void)
{
    while (!query.is_open && (served = list_first(&waiting, struct client, link))) {
        AUTO_TEXT struct text request = {0};

        list_remove(&served->link);
        text_append(&request, &(uint32_t){SSH_SERVE}, sizeof(uint32_t));
        text_append(&request, served->binds.data, served->binds.len);
        text_append(&request, served->session.request.data, served->session.request.len);
        if (request.failed || served->binds.failed || request.len > MESSAGE_PAYLOAD_MAX)
            reply_failure(served);
        else
            warden_query_send(&query, REQUEST_SSH, request.data, request.len, -1);
    }
}

/* A session-bind is the only extension that can succeed. */
static void on_answer(struct warden_query *answered, long result, const void *reply, int fd)
{
    struct client *client = TAKE(served);

    if (client && result > 0) {
        const struct text *request = &client->session.request;

        if (request->data[sizeof(uint32_t)] == SSH_AGENTC_EXTENSION &&
            *(const uint8_t *)reply == SSH_AGENT_SUCCESS)
            text_append(&client->binds, request->data, request->len);
        session_reply(&client->session, reply, result);
    } else if (client) {
        reply_failure(client);
    }
    serve_next();
}

static void serve(struct session *session)
{
    list_append(&waiting, &container_of(session, struct client, session)->link);
    serve_next();
}

static void end(struct session *session)
{
    struct client *client = container_of(session, struct client, session);

    if (client == served) {
        served = NULL;
        warden_tell(REQUEST_SSH, 0, &(uint32_t){SSH_WITHDRAW}, sizeof(uint32_t));
    }
    list_remove(&client->link);
    text_release(&client->binds);
}

static void accept_all(struct work *work)
{
    static const struct service service = {sizeof(struct client), sizeof(uint32_t),
                                           SSH_MESSAGES_MAX, serve, end};

    for (struct socket *connection; socket_next_connection(listener, &connection) == 0;) {
        file_get(&connection->file);
        socket_accepted(listener, connection);
        session_serve(&service, connection);
    }
}

static void on_connection(struct waiter *waiter, unsigned events)
{
    static struct work work = {.run = accept_all};

    loop_schedule(&work);
}

int ssh_agent_listen(void)
{
    static struct waiter waiter = {.events = READABLE, .wake = on_connection};
    int error = tree_add_socket(SSH_AGENT_PATH) ?: unix_create(SOCK_STREAM, 0, &listener);

    if (error)
        return error;

    struct unix_socket *un = unix_of(listener);

    if ((error = path_lookup(mount_root(), SSH_AGENT_PATH, 0, &un->node)))
        return error;
    path_inode(un->node)->endpoint = listener;
    un->name = (struct address){offsetof(struct sockaddr_un, sun_path) + sizeof SSH_AGENT_PATH,
                                .un = {AF_UNIX, SSH_AGENT_PATH}};
    listener->state = SOCKET_LISTENING;
    listener->backlog_max = NET_SOMAXCONN;
    wait_add(&listener->changed, &waiter);
    return 0;
}
