/* cordon-http's entry. It confines itself before it reads an order. See orders.h. */
#include <errno.h>
#include <malloc.h>
#include <signal.h>
#include <sys/resource.h>

#include "base/account.h"
#include "helpers/confine/confine.h"
#include "helpers/confine/refuse.h"
#include "helpers/http/orders.h"
#include "helpers/http/session.h"

#define BUFFERED_BYTES_MAX (512 * MIB) /* of heads and bodies, in all connections together */
#define HEAP_KEPT          (16 * MIB)  /* queues come and go with each burst of traffic */

/* Each connection is two descriptors. */
static int raise_descriptor_limit(void)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_NOFILE, &limit))
        return -errno;
    limit.rlim_cur = limit.rlim_max;
    sessions_limit(limit.rlim_cur);
    return setrlimit(RLIMIT_NOFILE, &limit) ? -errno : 0;
}

int main(void)
{
    signal(SIGPIPE, SIG_IGN);
    mallopt(M_MMAP_THRESHOLD, HEAP_KEPT / 4);
    mallopt(M_TRIM_THRESHOLD, HEAP_KEPT);
    account_set_limit(ACCOUNT_MEMORY, BUFFERED_BYTES_MAX);

    loop_lock();
    int error = loop_init() ?: orders_listen() ?: raise_descriptor_limit() ?: confine_to_streams();
    if (error)
        refuse("it cannot confine itself: %s", strerror(-error));
    OPENSSL_init_crypto(OPENSSL_INIT_NO_LOAD_CONFIG | OPENSSL_INIT_NO_LOAD_CRYPTO_STRINGS, NULL);
    loop_run();
}
