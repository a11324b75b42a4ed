/*
 * exec without execve. The sentry checks the program and plans its segments; the task leaves its
 * host process, which exits; and a blank maps the segments and jumps to the first instruction.
 */
#pragma once

#include <sys/mman.h>

#include "loader/program/program.h"
#include "sentry/task/syscall_table.h"

struct exec_request {
    struct path file;
    const char *path;    /* as the new program is told it */
    bool path_reachable; /* so that a script's interpreter can open it */
    struct text argv, envp;
};

void exec_request_release(struct exec_request *request);

/*
 * `t` must be the caller. On success its call, if it was in one, has ended, and any later failure
 * kills the process. `request->argv` may be edited either way.
 */
MUST_CHECK int exec_start(struct task *t, struct exec_request *request);
syscall_handler stub_loaded;
extern const struct lifecycle_ops exec_lifecycle;

/* The main stack cannot grow as it is used, so it is mapped at the size that its limit allows. */
uint64_t exec_stack_size(const struct process *process);
/* The most that the arguments and the environment may take of it. */
uint64_t exec_argument_limit(const struct process *process);
