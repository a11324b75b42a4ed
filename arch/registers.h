/* A thread's registers, as the stub saves them and as a tracer sees them. */
#pragma once

#ifdef __x86_64__
#include "arch/x86_64/registers.h"
#else
#error "cordon has no port to this processor"
#endif
