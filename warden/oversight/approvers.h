/* Those to whom a question can be put. A run has one. */
#pragma once

#include "warden/live/connection.h"
#include "warden/oversight/approval.h"

#define NOBODY_TO_ASK "there is no terminal to ask on, and no --approver"

/* --approver: a command of the user's, run on the host for each question. */
const struct approver *command_approver(const char *command);

/*
 * The caller's terminal. While the prompt is open the guest can neither read that terminal, nor set
 * its modes, nor write to anything that may lead there; cordon's own messages wait too.
 */
extern const struct approver terminal_approver;
/* The sentry has obeyed the OVERSIGHT_HOLD with this id. */
void terminal_approver_held(uint64_t id);

/* The clients that attend a live sandbox, and their two requests: see docs/live.md. */
extern const struct approver clients_approver;
void clients_serve_attend(struct connection *connection);
void clients_serve_answer(struct connection *connection);
