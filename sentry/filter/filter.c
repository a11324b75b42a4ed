#include "sentry/filter/filter.h"

#include <errno.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "abi/warden/client.h"
#include "sentry_filter.h"

/*
 * The refused call has not run. This handler runs once at most and cannot be set again, so from
 * here on a refused call kills the process. Returning is one: rt_sigreturn is not allowed.
 */
static void name_refused_call(int signal, siginfo_t *info, void *context)
{
    warden_notice("the sentry made host syscall %d, which its filter refuses", info->si_syscall);
}

int filter_confine_sentry(void)
{
    const struct sigaction action = {.sa_sigaction = name_refused_call,
                                     .sa_flags = SA_SIGINFO | SA_RESETHAND};
    const struct sock_fprog program = {ARRAY_SIZE(sentry_filter),
                                       (struct sock_filter *)sentry_filter};
    const unsigned flags = SECCOMP_FILTER_FLAG_TSYNC | SECCOMP_FILTER_FLAG_TSYNC_ESRCH;

    if (sigaction(SIGSYS, &action, NULL) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
        syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &program) < 0)
        return -errno;
    return 0;
}
