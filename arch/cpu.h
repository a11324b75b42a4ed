/* The processor's names, its tick counter and its hints. */
#pragma once

#ifdef __x86_64__
#include "arch/x86_64/cpu.h"
#else
#error "cordon has no port to this processor"
#endif
