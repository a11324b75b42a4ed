#include "base/host/signals.h"

sigset_t signal_set(const int *signals)
{
    sigset_t set;

    sigemptyset(&set);
    while (*signals)
        sigaddset(&set, *signals++);
    return set;
}

bool signal_is_ignored(int signal)
{
    struct sigaction action;

    return sigaction(signal, NULL, &action) == 0 && action.sa_handler == SIG_IGN;
}

void signals_catch(sigset_t signals, void (*handler)(int signal), int flags)
{
    for (int signal = 1; signal < NSIG; signal++)
        if (sigismember(&signals, signal) == 1 && !signal_is_ignored(signal))
            sigaction(signal, &(struct sigaction){.sa_handler = handler, .sa_flags = flags}, NULL);
}

bool signals_urge_end(void)
{
    sigset_t pending, ending = SIGNAL_SET(ENDING_SIGNALS);

    sigpending(&pending);
    sigandset(&pending, &pending, &ending);
    return !sigisemptyset(&pending);
}
