/* Serves REQUEST_NET. Nothing in a request is believed: it only says what to judge. */
#include <errno.h>
#include <unistd.h>

#include "helpers/net/budget.h"
#include "helpers/net/connection.h"
#include "helpers/net/datagrams.h"
#include "helpers/net/gate.h"
#include "helpers/net/publish.h"
#include "helpers/net/relay.h"
#include "helpers/net/twins.h"
#include "warden/net/service.h"

static bool shared; /* with a container */

static int admit(const struct net_request *request, struct attempt *attempt)
{
    size_t name_len = strnlen(request->name, sizeof request->name);

    if ((name_len || attempt->kind == ATTEMPT_LOOKUP) &&
        !name_normalise(request->name, name_len, attempt->name))
        return -EINVAL;
    if (attempt->kind != ATTEMPT_LOOKUP) {
        if (!request->to.port)
            return gate_is_open() ? -ECONNREFUSED : -ENETUNREACH;
        attempt->to = request->to;
        attempt->resolved = !name_len;
    }
    return gate_admit(attempt);
}

void serve_net(struct request *request)
{
    const struct net_request *asked = request->payload;
    struct attempt attempt = {.kind = ATTEMPT_LOOKUP};
    int result = -EINVAL, fd = -1;

    switch (request->len >= sizeof *asked ? asked->operation : UINT32_MAX) {
    case NET_IS_OPEN:
        if (shared) {
            struct surroundings found = surroundings_find();
            link_reply(request, 0, &found, sizeof found, -1);
            return;
        }
        result = gate_is_open() ? 0 : -ENETUNREACH;
        break;
    case NET_LOOKUP:
        result = admit(asked, &attempt);
        link_reply(request, result, attempt.name, result ? 0 : strlen(attempt.name), -1);
        return;
    case NET_CONNECT:
        attempt.kind = ATTEMPT_TCP;
        result = admit(asked, &attempt) ?: connection_start(asked->id, &attempt);
        break;
    case NET_FLOW:
        attempt.kind = ATTEMPT_UDP;
        result = fd = admit(asked, &attempt) ?: datagrams_start(&attempt);
        break;
    case NET_OPENING:
        connection_opening(request, asked);
        return;
    case NET_CANCEL:
        connection_cancel(asked->id);
        return;
    case NET_BIND:
    case NET_LISTEN:
    case NET_UNBIND:
        if (!shared)
            break;
        twins_serve(request, asked);
        return;
    default:
        break;
    }
    link_reply(request, MIN(result, 0), NULL, 0, MAX(fd, -1));
    if (fd >= 0)
        close(fd);
}

static int start(struct service_setup *setup)
{
    const struct options *options = setup->options;

    shared = options->container;
    rate_set(options->net_rate);
    int error = gate_configure(options);
    for (size_t i = 0; !error && i < options->publish.count; i++)
        error = publish_port(options->publish.items[i]);
    return error;
}

static void finish(void)
{
    datagrams_flush();
    twins_flush();
    relays_flush();
}

const struct service net_service = {.start = start, .finish = finish};
