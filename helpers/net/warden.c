#include "helpers/net/warden.h"

#include <errno.h>
#include <pthread.h>

#include "base/host/descriptor.h"

static void post(struct message_header header, const void *payload, size_t len, int fd)
{
    int error = channel_send(STDIN_FILENO, &header, payload, len, fd, 0);

    if (error && fd >= 0) { /* the user has too many descriptors on their way */
        header.status = -ENOBUFS;
        error = channel_send(STDIN_FILENO, &header, payload, len, -1, 0);
    }
    if (error)
        _exit(1);
    fd_close_at(&fd);
}

void warden_reply(int status, const void *payload, size_t len, int fd)
{
    post((struct message_header){NET_REPLY, status, 0}, payload, len, fd);
}

void warden_event(uint64_t id, int status, const struct net_event *event, int fd)
{
    post((struct message_header){NET_EVENT, status, id}, event, sizeof *event, fd);
}

int warden_call(enum net_call call, const void *payload, size_t len)
{
    static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
    struct message_header header = {.type = call};
    int fd;

    pthread_mutex_lock(&turn);
    if (channel_send(STDOUT_FILENO, &header, payload, len, -1, 0) ||
        channel_receive(STDOUT_FILENO, &header, NULL, 0, &fd, 0) < 0)
        _exit(1);
    pthread_mutex_unlock(&turn);
    return fd >= 0 ? fd : header.status;
}
