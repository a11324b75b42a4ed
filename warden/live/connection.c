#include "warden/live/connection.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/host/acceptor.h"

struct list connections;
static void (*serve_request)(struct connection *connection);

void connection_close_fds(struct connection *connection)
{
    while (connection->fd_count)
        close(connection->fds[--connection->fd_count]);
}

static void connection_free(struct connection *connection)
{
    if (connection->abandoned && !connection->answered)
        connection->abandoned(connection);
    list_remove(&connection->link);
    watch_stop(&connection->watch);
    close(connection->watch.fd);
    connection_close_fds(connection);
    text_release(&connection->input);
    text_release(&connection->output);
    text_release(&connection->reply);
    free(connection);
}

struct connection *connection_find(uint64_t id)
{
    list_for_each(connection, &connections, struct connection, link)
        if (connection->id == id && !connection->answered)
            return connection;
    return NULL;
}

bool connection_asks(const struct connection *connection, const char *op)
{
    return strcmp(fields_get(connection->request, "op") ?: "", op) == 0;
}

/* An empty field would end the reply, and what followed would be taken for another. */
int connection_take_reply(struct connection *connection, struct text *fields)
{
    if (fields->failed)
        return -EMSGSIZE;
    if (fields->len && (!fields->data[0] || fields->data[fields->len - 1] ||
                        fields_message_length(fields->data, fields->len, 0) >= 0))
        return -EBADMSG;
    connection->reply = *fields;
    *fields = (struct text){0};
    return 0;
}

int connection_fd(const struct connection *connection, const char *key)
{
    uint64_t index = (uint64_t)fields_number(connection->request, key, -1);
    return index < connection->fd_count ? connection->fds[index] : -1;
}

/* False if the connection has no more use. */
static bool send_output(struct connection *connection)
{
    struct text *output = &connection->output;
    if (output->failed)
        return false;

    ssize_t count = send(connection->watch.fd, output->data + connection->sent,
                         output->len - connection->sent, MSG_DONTWAIT | MSG_NOSIGNAL);

    if (count < 0 && errno != EAGAIN)
        return false;
    connection->sent += (size_t)MAX(count, 0);
    bool more = connection->sent < output->len;
    if (!more)
        connection->sent = output->len = 0;
    return (more || !connection->answered) &&
           watch_set(&connection->watch, more ? EPOLLOUT : EPOLLHUP) == 0;
}

static bool send_reply(struct connection *connection)
{
    fields_add_number(&connection->output, "cordon", LIVE_VERSION);
    text_append(&connection->output, connection->reply.data, connection->reply.len);
    text_append(&connection->output, "", 1);
    connection->output.failed |= connection->reply.failed;
    text_release(&connection->reply);
    return send_output(connection);
}

void connection_reply_interim(struct connection *connection)
{
    if (!send_reply(connection))
        shutdown(connection->watch.fd, SHUT_RDWR); /* the event loop will free it */
}

void connection_reply(struct connection *connection)
{
    connection->answered = true;
    connection_close_fds(connection);
    if (!send_reply(connection))
        connection_free(connection);
}

void connection_fail(struct connection *connection, int error, const char *message)
{
    fields_add_number(&connection->reply, "errno", -error);
    if (message)
        fields_add(&connection->reply, "message", message);
    connection_reply(connection);
}

static void keep_fds(struct connection *connection, const struct cmsghdr *rights)
{
    for (size_t at = CMSG_LEN(0); at < rights->cmsg_len; at += sizeof(int)) {
        int fd;
        memcpy(&fd, (const char *)rights + at, sizeof fd);
        if (connection->fd_count < LIVE_FDS_MAX)
            connection->fds[connection->fd_count++] = fd;
        else
            close(fd);
    }
}

/* The count, 0 at the end, or -errno. */
static long receive(struct connection *connection)
{
    static char bytes[MESSAGE_PAYLOAD_MAX];
    union {
        struct cmsghdr header;
        char space[CMSG_SPACE(sizeof connection->fds)];
    } control = {0};
    struct msghdr message = {
        .msg_iov = &(struct iovec){bytes, sizeof bytes},
        .msg_iovlen = 1,
        .msg_control = &control,
        .msg_controllen = sizeof control,
    };
    long count = recvmsg(connection->watch.fd, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);

    if (count < 0)
        return -errno;
    if (control.header.cmsg_type == SCM_RIGHTS)
        keep_fds(connection, &control.header);
    text_append(&connection->input, bytes, (size_t)count);
    return connection->input.failed ? -ENOMEM : count;
}

static void read_request(struct connection *connection)
{
    static uint64_t last_id;
    size_t searched = connection->input.len;
    long count = receive(connection);
    long len = fields_message_length(connection->input.data, connection->input.len, searched);

    connection->request = (struct fields){connection->input.data, (size_t)MAX(len, 0)};
    if (count <= 0 && count != -EAGAIN) {
        connection_free(connection);
    } else if (connection->input.len > LIVE_REQUEST_MAX) {
        connection_fail(connection, -E2BIG, "a request may hold 2 MiB at most");
    } else if (len < 0) {
        if (watch_set(&connection->watch, EPOLLIN))
            connection_free(connection);
    } else if (fields_number(connection->request, "cordon", 0) != LIVE_VERSION) {
        connection_fail(connection, -EPROTONOSUPPORT, "this sandbox speaks only version 1");
    } else if (watch_set(&connection->watch, EPOLLHUP)) {
        connection_fail(connection, -ENOMEM, NULL);
    } else {
        connection->id = ++last_id;
        serve_request(connection);
    }
}

static void connection_ready(struct watch *watch, unsigned events)
{
    struct connection *connection = container_of(watch, struct connection, watch);

    if (events & EPOLLIN)
        read_request(connection);
    else if ((events & (EPOLLHUP | EPOLLERR)) || !send_output(connection))
        connection_free(connection);
}

bool peer_is_owner(int socket)
{
    struct ucred peer;

    return !getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) &&
           peer.uid == geteuid();
}

static void client_arrived(struct acceptor *acceptor, int fd, struct endpoint from)
{
    struct connection *connection = peer_is_owner(fd) ? malloc(sizeof *connection) : NULL;

    if (!connection) {
        close(fd);
        return;
    }
    *connection = (struct connection){.watch = {fd, .ready = connection_ready}};
    list_prepend(&connections, &connection->link);
    read_request(connection);
}

int connections_start(int socket, void (*serve)(struct connection *connection))
{
    static struct acceptor acceptor = {.accepted = client_arrived};

    serve_request = serve;
    return acceptor_start(&acceptor, socket);
}
