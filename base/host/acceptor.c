#include "base/host/acceptor.h"

#include <errno.h>
#include <sys/epoll.h>

#define REST (50 * MILLISECOND)

static void listen_again(struct timer *timer)
{
    if (watch_set(&container_of(timer, struct acceptor, rest)->watch, EPOLLIN))
        timer_arm(timer, time_now() + REST);
}

static void client_arrived(struct watch *watch, unsigned events)
{
    struct acceptor *acceptor = container_of(watch, struct acceptor, watch);
    union inet_sockaddr from = {0};
    int fd = accept4(watch->fd, &from.any, &(socklen_t){sizeof from}, SOCK_NONBLOCK | SOCK_CLOEXEC);

    if (fd >= 0) {
        acceptor->accepted(acceptor, fd, endpoint_from_sockaddr(&from, from.any.sa_family));
    } else if (errno != EAGAIN && errno != ECONNABORTED) {
        watch_stop(watch);
        timer_arm(&acceptor->rest, time_now() + REST);
    }
}

int acceptor_start(struct acceptor *acceptor, int socket)
{
    acceptor->watch.fd = socket;
    acceptor->watch.ready = client_arrived;
    acceptor->rest.fire = listen_again;
    return watch_set(&acceptor->watch, EPOLLIN);
}

void acceptor_stop(struct acceptor *acceptor)
{
    timer_cancel(&acceptor->rest);
    watch_stop(&acceptor->watch);
}
