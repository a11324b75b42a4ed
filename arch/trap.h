/* A syscall that seccomp has trapped, as a signal handler sees it. */
#pragma once

#ifdef __x86_64__
#include "arch/x86_64/trap.h"
#else
#error "cordon has no port to this processor"
#endif
