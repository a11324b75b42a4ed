#include "abi/net/attempt.h"

#include <errno.h>

int attempt_from_request(const struct net_request *request, struct attempt *out)
{
    size_t name_len = strnlen(request->name, sizeof request->name);
    bool is_lookup = request->operation == NET_LOOKUP;

    *out = (struct attempt){.kind = ATTEMPT_LOOKUP};
    if ((name_len || is_lookup) && !name_normalise(request->name, name_len, out->name))
        return -EINVAL;
    if (is_lookup)
        return 0;
    if (request->operation != NET_CONNECT && request->operation != NET_DATAGRAMS)
        return -EINVAL;
    out->kind = request->operation == NET_CONNECT ? ATTEMPT_TCP : ATTEMPT_UDP;
    out->to = request->to;
    out->resolved = !name_len;
    return request->to.port ? 0 : -ECONNREFUSED;
}
