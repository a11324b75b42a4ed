/* The guest's address space. Included by C, assembly and linker scripts. */
#pragma once

#ifdef __x86_64__
#include "arch/x86_64/layout.h"
#else
#error "cordon has no port to this processor"
#endif
