/* The caller's terminal. terminal.c serves abi/warden/terminal.h; this keeps its modes. */
#pragma once

#include "abi/warden/terminal.h"
#include "warden/services/link.h"

/* A new, non-blocking descriptor of the guest's terminal, or else of cordon's. Or -errno. */
MUST_CHECK int terminal_open_own(void);
/* In between, the guest reads nothing, and what it asks of the modes waits. */
void terminal_borrow(void);
void terminal_take_back(void);

/* False while the caller's shell has given the terminal to another job. */
bool terminal_in_foreground(int fd);

/*
 * Stops the job as the terminal would for SIGTTIN or SIGTTOU, once the event loop runs again. False
 * if that cannot be: the signal is ignored, or no shell is left to continue the job.
 */
bool terminal_stop_job(int signal);

/* Has the terminal take on a guest's modes: now, or once the job is next in the foreground. */
void terminal_modes_set(int fd, const struct termios2 *modes);
/* Puts back the caller's own modes, if they were changed. */
void terminal_modes_restore(int fd);
/* After each attempt to stop. */
void terminal_modes_resume(int fd);

/* Finds it among the plan's streams, and puts a marker in its place. On failure, says why. */
MUST_CHECK int terminal_start(void);
/* Is called, perhaps again and again, once a filter has failed and so nothing more can be shown. */
extern void (*terminal_output_lost)(void);
/* The shell is about to have it. */
void terminal_release(void);
void terminal_resume(void);
/* SIGWINCH has come. False if the caller has no terminal. */
bool terminal_resized(void);

void serve_terminal(struct request *request);
/* The sentry has been given one. */
bool terminal_is_open(void);
