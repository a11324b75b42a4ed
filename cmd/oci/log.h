/* Where cordon's messages go: to stderr, and to the engine's log in runc's formats. */
#pragma once

#include "cmd/oci/commands.h"

/* On failure, says why. */
MUST_CHECK int log_start(const struct invocation *given);

/*
 * Forks a process that will outlive this one and stand for a guest. Its stderr is the guest's, so
 * until it calls log_ready its complaints come back here. Returns 0 in the child.
 */
MUST_CHECK pid_t log_fork(void);
void log_ready(void);
/* In the parent: 0 once the child is ready. If it fails, says why and returns its exit status. */
MUST_CHECK int log_await_ready(pid_t child);
