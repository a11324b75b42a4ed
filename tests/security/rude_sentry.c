/* A sound sentry, but for a request that nobody knows, which it waits on when a guest misses a
 * file. */
#include "abi/warden/client.h"

void __real_warden_tell(enum request_type type, uint64_t id, const void *payload, size_t len);
void __wrap_warden_tell(enum request_type type, uint64_t id, const void *payload, size_t len);

void __wrap_warden_tell(enum request_type type, uint64_t id, const void *payload, size_t len)
{
    if (type != REQUEST_MISSED || warden_ask(REQUEST_TYPE_COUNT, &(struct warden_exchange){0}) >= 0)
        __real_warden_tell(type, id, payload, len);
}
