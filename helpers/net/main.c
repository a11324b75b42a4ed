/*
 * cordon-net's entry. It confines itself before it reads an order. See orders.h.
 *
 * libc's resolver reads a few files, and again whenever the host replaces them. So the filter traps
 * each open, and the warden makes it instead if it is for one of those.
 */
#include <errno.h>
#include <nss.h>
#include <unistd.h>

#include "arch/trap.h"
#include "base/host/signals.h"
#include "base/loop.h"
#include "base/random.h"
#include "helpers/confine/confine.h"
#include "helpers/confine/refuse.h"
#include "helpers/net/orders.h"
#include "helpers/net/warden.h"

/* The trap comes at a call, never in between, so this may take a lock. */
static void open_through_warden(int signal, siginfo_t *info, void *context)
{
    const char *path = trap_second_argument(context);
    int saved = errno;

    trap_set_result(context, warden_call(CALL_OPEN, path, strlen(path) + 1));
    errno = saved;
}

static int prepare_resolver(void)
{
    const struct sigaction trap = {.sa_sigaction = open_through_warden, .sa_flags = SA_SIGINFO};
    sigset_t traps = SIGNAL_SET(SIGSYS);

    /* Any other source of names is a library to load, or a Unix socket. */
    bool failed = __nss_configure_lookup("hosts", "files dns") || sigaction(SIGSYS, &trap, NULL) ||
                  sigprocmask(SIG_UNBLOCK, &traps, NULL);
    return failed ? -errno : 0;
}

int main(int argc, char **argv)
{
    bool shared = argc == 2 && strcmp(argv[1], NET_SHARED_ARGUMENT) == 0;

    hash_seed(random_u64());
    loop_lock();
    int error = loop_init() ?: orders_start(STDIN_FILENO, shared) ?: prepare_resolver();
    error = error ?: confine_to_network(shared);
    if (error)
        refuse("it cannot confine itself: %s", strerror(-error));
    loop_run();
}
