#include "helpers/http/orders.h"

#include <sys/epoll.h>

#include "abi/helpers/http.h"
#include "base/host/descriptor.h"
#include "helpers/confine/refuse.h"
#include "helpers/http/exchange/exchange.h"
#include "helpers/http/secrets/authority.h"
#include "helpers/http/secrets/roots.h"
#include "helpers/http/secrets/vault.h"
#include "helpers/http/session.h"

static void notify(enum http_notice notice, const void *payload, size_t len)
{
    if (channel_send(STDIN_FILENO, &(struct message_header){.type = notice}, payload, len, -1, 0))
        _exit(1);
}

/* The run waits for the certificate, and for nothing else. */
static void take_secrets(int fd)
{
    static struct text file;
    AUTO_TEXT struct text pem = {0};

    if (read_whole(fd, SIZE_MAX, &file) || !authority_create(&pem))
        refuse("it cannot make a certificate authority");
    notify(HTTP_AUTHORITY, pem.data, pem.len);
    close(fd);
    vault_load(fields_of(&file));
    fields_for_each(bundle, fields_of(&file), "trusted")
        roots_add(bundle);
}

static void say_finished(void)
{
    notify(HTTP_FINISHED, NULL, 0);
}

/* cordon-net may have been broken into. */
static bool is_sound(const struct http_handover *handover)
{
    const struct attempt *attempt = &handover->attempt;
    size_t len = strnlen(attempt->name, sizeof attempt->name);
    char name[HOST_NAME_BYTES];

    return attempt->kind == ATTEMPT_TCP && (!len || name_normalise(attempt->name, len, name)) &&
           !attempt->claim[0] && !attempt->method[0] && !attempt->path[0] &&
           handover->sent <= OPENING_MAX;
}

static void on_order(struct watch *watch, unsigned events)
{
    static bool is_set_up;
    static int server = -1;
    union {
        struct http_handover handover;
        struct net_report question;
    } payload = {0};
    struct message_header order;
    int fd;

    /* cordon-net has gone, and the warden has said so, or the run is over. */
    if (channel_receive(watch->fd, &order, &payload, sizeof payload, &fd, 0) < 0)
        return watch_stop(watch);
    if (!is_set_up && order.type == HTTP_SECRETS) {
        take_secrets(fd);
    } else if (!is_set_up) {
        is_set_up = order.type == HTTP_SETUP && check_setup(fd) == 0;
    } else if (order.type == HTTP_SERVER) {
        fd_close_at(&server);
        server = fd;
    } else if (order.type == HTTP_GUEST && is_sound(&payload.handover)) {
        session_start(order.id, &payload.handover.attempt, payload.handover.sent, fd, server);
        server = -1;
    } else if (order.type == HTTP_ANSWER) {
        exchange_answered(&payload.question, order.status);
    } else if (order.type == HTTP_FINISH) {
        sessions_finish(say_finished);
    } else {
        refuse("cordon-net broke the protocol");
    }
}

int orders_listen(void)
{
    static struct watch orders = {.fd = STDIN_FILENO, .ready = on_order};

    return watch_set(&orders, EPOLLIN);
}
