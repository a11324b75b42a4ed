#include "netstack-shim/core/session.h"

#include <errno.h>

#include "base/cursor.h"
#include "base/heap.h"
#include "netstack-shim/core/lease.h"
#include "netstack-shim/core/packet.h"
#include "netstack-shim/core/stream.h"

/* These return more than 0 if they got anywhere, -EAGAIN to wait, and else the session is over. */

static long send_reply(struct session *session)
{
    struct io rest =
        io_local(session->reply.data + session->sent, session->reply.len - session->sent);

    if (session->socket->shut & SHUT_SEND)
        return -EPIPE;

    long count = stream_send(session->socket, &(struct message){.data = &rest});

    session->sent += MAX(count, 0);
    if (!rest.left) {
        text_release(&session->reply);
        session->sent = 0;
    }
    return count;
}

static long take_request(struct session *session)
{
    const struct service *service = session->service;
    struct cursor so_far = cursor_over(session->request.data, session->request.len);
    size_t len = cursor_be(&so_far, service->length_bytes);
    size_t missing = service->length_bytes + len - session->request.len;
    char bytes[PAGE_BYTES];

    if (len > service->request_max)
        return -EMSGSIZE;
    if (!missing) {
        session->busy = true;
        service->serve(session);
        return 1;
    }

    struct io room = io_local(bytes, MIN(missing, sizeof bytes));
    long count = stream_receive(session->socket, &(struct message){.data = &room}, SIZE_MAX);

    text_append(&session->request, bytes, MAX(count, 0));
    return count;
}

static long step(struct session *session)
{
    if (!session->socket->peer || session->request.failed || session->reply.failed)
        return 0;
    if (session->busy)
        return -EAGAIN;
    return session->reply.len ? send_reply(session) : take_request(session);
}

static void run(struct work *work)
{
    struct session *session = container_of(work, struct session, work);
    long result;

    packets_clear(session->socket); /* descriptors, of which one may be the guest's own end */
    while ((result = step(session)) > 0)
        continue;
    if (result == -EAGAIN)
        return;
    session->service->end(session);
    wait_remove(&session->waiter);
    list_remove(&session->work.link);
    socket_put(session->socket);
    text_release(&session->request);
    text_release(&session->reply);
    heap_free(session);
}

static void wake(struct waiter *waiter, unsigned events)
{
    loop_schedule(&container_of(waiter, struct session, waiter)->work);
}

void session_serve(const struct service *service, struct socket *socket)
{
    struct session *session = heap_alloc(service->session_bytes);

    if (!session)
        return socket_put(socket);
    *session = (struct session){.service = service,
                                .socket = socket,
                                .waiter = {.events = WAIT_ANY, .wake = wake},
                                .work.run = run};
    socket_recall(socket);
    wait_add(&socket->changed, &session->waiter);
    loop_schedule(&session->work);
}

void session_reply(struct session *session, const void *bytes, size_t len)
{
    for (size_t i = session->service->length_bytes; len && i--;)
        text_append(&session->reply, &(uint8_t){len >> 8 * i}, 1);
    text_append(&session->reply, bytes, len);
    text_release(&session->request);
    session->busy = false;
    loop_schedule(&session->work);
}
