/* How a task's call finds its handler. The table itself comes from above: sentry/sys/table.c. */
#pragma once

#include <errno.h>

#include "sentry/task/task.h"
#include "vfs/core/fd_table.h"

/* Returns the call's result, -errno, or one of the waits in base/call.h. */
typedef long syscall_handler(struct task *t, const union arg *a);

enum arg_format {
    FORMAT_NONE,
    FORMAT_INT,
    FORMAT_UINT,
    FORMAT_LONG,
    FORMAT_HEX,
    FORMAT_OCT,
    FORMAT_FD,
    FORMAT_SIGNAL,
    FORMAT_PTR,
    FORMAT_STR,
    FORMAT_BUF,
};

struct arg_kind {
    uint16_t size;
    uint8_t format;
    uint8_t in : 1, out : 1, counted : 1;
};

struct syscall {
    char name[24];
    syscall_handler *handler; /* NULL if the call is refused, or is not the sentry's */
    int error;
    struct arg_kind args[6];
    uint8_t fast_paths; /* of enum fast_path */
};

struct syscall_table {
    struct syscall calls[SYSCALL_LIMIT];
    syscall_handler *stub_calls[CALL_VFORK_WAIT - CALL_SIGNALS + 1];
};

/* Before any guest runs. Also tells the stubs which arguments to mirror. */
void syscalls_install(const struct syscall_table *wanted);

/* NULL for a number that the table does not have. */
const struct syscall *syscall_find(unsigned nr);

/*
 * The one way to run a handler: one attempt at the call `nr`, which may be any number at all, as
 * the task, and with `memory` as all that it can reach. `t->call` must have begun. Whatever the
 * sentry was acting for is put back afterwards; but after -EDONE it acts for nobody.
 */
long syscall_invoke(struct task *t, unsigned nr, const union arg args[6],
                    struct guest_memory *memory);

/* The table's, less any that would take the call past the profile. */
unsigned syscall_fast_paths(unsigned nr);

/* A policy on calls. Each `nr` is below SYSCALL_LIMIT. */
struct syscall_profile {
    int (*judge)(unsigned nr, const union arg *args); /* 0, or the -errno to fail it with */
    bool (*may_refuse)(unsigned nr);
};

/* Before any guest runs. The profile is borrowed for good. */
void syscalls_set_profile(const struct syscall_profile *wanted);

/* How often each call has failed with ENOSYS. The last counts every number beyond the table. */
extern uint64_t syscalls_unsupported[SYSCALL_LIMIT + 1];
