/* The sentry's part in command rules, prompts and the audit log. The warden decides and writes. */
#pragma once

#include "sentry/exec/exec.h"

/* Until this is called, the other functions cost one test. */
void oversight_start(const char *globs, unsigned count, bool audit);

/* A command, and the warden's word on it. */
struct approval;

/*
 * Asks whether `request`, which has been loaded as `program`, may run. `argc` is its count of
 * arguments from before that. Fails with -EACCES, or parks the call. A process that is in no call
 * goes on, and must wait for approval_verdict. `*out` is left alone if there is no oversight.
 */
MUST_CHECK int approval_seek(struct task *t, const struct exec_request *request,
                             const struct program *program, size_t argc, struct approval **out);

/* 0 or -EACCES, or parks the call. These accept NULL. */
int approval_verdict(struct approval *approval);
void approval_use(struct approval *approval); /* the program starts; frees it */
void approval_free(struct approval *approval);

void oversight_on_exit(const struct process *process);
