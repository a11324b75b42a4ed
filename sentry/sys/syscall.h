/* The syscall table, and the handlers that it declares. */
#pragma once

#include <errno.h>

#include "sentry/task/task.h"
#include "vfs/core/fd_table.h"

/* Returns the call's result, -errno, or one of the waits in base/call.h. */
typedef long syscall_handler(struct task *t, const union arg *a);

#define SYSCALL(name, support, args, note, ...) syscall_handler sys_##name;
#define DIRECT(name, support, note)
#define REFUSED(name, error, note)
#include "sentry/sys/syscalls.def"
#undef SYSCALL
#undef DIRECT
#undef REFUSED
