#include "abi/net/proxy.h"

#include <stdio.h>

const char *proxy_describe(uint32_t failure, char *buffer, size_t size)
{
    static const char *const reasons[PROXY_FAILURES] = {
        [PROXY_UNREACHABLE] = "the proxy cannot be reached; --proxy off goes without it",
        [PROXY_UNTRUSTED] = "the proxy's certificate is not trusted, or is not for its name; "
                            "SSL_CERT_FILE names the authorities",
        [PROXY_BROKEN] = "the proxy hung up, or does not speak the protocol that its URL names",
        [PROXY_WANTS_LOGIN] = "the proxy wants another name and password; give them in its URL",
        [PROXY_FORBIDS] = "the proxy's own rules forbid it; NO_PROXY goes round the proxy",
        [PROXY_ONLY_HTTP] = "the proxy refuses a tunnel there, and takes only plain HTTP requests; "
                            "NO_PROXY goes round the proxy",
        [PROXY_UNCHECKED] = "only the proxy could resolve it, so the addresses of --deny cannot be "
                            "checked; --allow with this very name would allow it",
    };

    if (failure < PROXY_FAILURES)
        return reasons[failure];
    snprintf(buffer, size, "the proxy answered with status %u: %s", failure,
             failure >= 500 ? "it cannot reach the host" : reasons[PROXY_FORBIDS]);
    return buffer;
}
