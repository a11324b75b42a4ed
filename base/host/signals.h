/* The signals of a program that runs on the host. */
#pragma once

#include <signal.h>

#include "base/compiler.h"

/* By these a user, a terminal or a service manager asks a program to end. */
#define ENDING_SIGNALS SIGHUP, SIGINT, SIGTERM

/* `signals` end in 0. */
sigset_t signal_set(const int *signals);
#define SIGNAL_SET(...) signal_set((const int[]){__VA_ARGS__, 0})

/* As under nohup, or in a script's background. */
bool signal_is_ignored(int signal);
/* Sets the handler of each that is not. `flags` are sigaction's. */
void signals_catch(sigset_t signals, void (*handler)(int signal), int flags);
/* Is one of ENDING_SIGNALS blocked and waiting? */
bool signals_urge_end(void);
