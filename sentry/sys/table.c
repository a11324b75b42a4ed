/* syscalls.def, as data. */
#include <sys/syscall.h>

#include "sentry/exec/exec.h"
#include "sentry/sys/syscall.h"

/* Newer than Debian 12's headers. */
#ifndef __NR_fchmodat2
#define __NR_fchmodat2 452
#endif

// clang-format off
#define ARG_NONE           {0}
#define ARG_INT            {.format = FORMAT_INT}
#define ARG_UINT           {.format = FORMAT_UINT}
#define ARG_LONG           {.format = FORMAT_LONG}
#define ARG_HEX            {.format = FORMAT_HEX}
#define ARG_OCT            {.format = FORMAT_OCT}
#define ARG_FD             {.format = FORMAT_FD}
#define ARG_SIGNAL         {.format = FORMAT_SIGNAL}
#define ARG_PTR            {.format = FORMAT_PTR}
#define ARG_STR            {.format = FORMAT_STR, .in = 1}
#define ARG_IN(n)          {n, FORMAT_PTR, .in = 1}
#define ARG_OUT(n)         {n, FORMAT_PTR, .out = 1}
#define ARG_INOUT(n)       {n, FORMAT_PTR, .in = 1, .out = 1}
#define ARG_BUF_IN         {1, FORMAT_BUF, .in = 1, .counted = 1}
#define ARG_BUF_OUT        {1, FORMAT_BUF, .out = 1, .counted = 1}
#define ARG_ARRAY_IN(n)    {n, FORMAT_PTR, .in = 1, .counted = 1}
#define ARG_ARRAY_OUT(n)   {n, FORMAT_PTR, .out = 1, .counted = 1}
#define ARG_ARRAY_INOUT(n) {n, FORMAT_PTR, .in = 1, .out = 1, .counted = 1}

#define SIX_KINDS(a, b, c, d, e, f, ...) {ARG_##a, ARG_##b, ARG_##c, ARG_##d, ARG_##e, ARG_##f}
#define KINDS(...)                       SIX_KINDS(__VA_ARGS__, NONE, NONE, NONE, NONE, NONE, NONE)

#define SYSCALL(call, support, kinds, note, ...) \
    [__NR_##call] = {#call, sys_##call, .args = KINDS kinds, .fast_paths = 0 __VA_OPT__(| __VA_ARGS__)},
#define DIRECT(call, support, note)         [__NR_##call] = {#call, .error = ENOSYS},
#define REFUSED(call, errno_, note)         [__NR_##call] = {#call, .error = (errno_)},
// clang-format on

const struct syscall_table linux_syscalls = {
    .calls =
        {
#include "sentry/sys/syscalls.def"
        },
    .stub_calls =
        {
            [0] = stub_signals,
            [CALL_FAULT - CALL_SIGNALS] = stub_fault,
            [CALL_BAD_FRAME - CALL_SIGNALS] = stub_bad_frame,
            [CALL_LOADED - CALL_SIGNALS] = stub_loaded,
            [CALL_CLONE_FAILED - CALL_SIGNALS] = stub_clone_failed,
            [CALL_VFORK_WAIT - CALL_SIGNALS] = stub_vfork_wait,
        },
};
