/* Declares this folder's handlers. */
#pragma once

#include "sentry/task/syscall_table.h"

#define SYSCALL(name, ...) syscall_handler sys_##name;
#include "sentry/ipc/ipc.def"
#undef SYSCALL
