/* Command rules, and those to whom a question can be put. */
#pragma once

#include "abi/warden/command.h"
#include "abi/warden/oversight.h"
#include "warden/live/connection.h"
#include "warden/oversight/approval.h"

void serve_oversight(struct request *request);
void serve_ssh(struct request *request);
void serve_withheld(struct request *request);

/* For a rule that exists. -EACCES, or -EINPROGRESS if an OVERSIGHT_ANSWER will follow. */
int exec_rules_judge(const struct oversight_request *header, const struct guest_command *command);
extern struct topic exec_topic;
json_t *command_to_json(const struct guest_command *command, int pid);

#define NOBODY_TO_ASK "there is no terminal to ask on, and no --approver"

const struct approver *run_approver(void);

/* --approver: a command of the user's, run on the host for each question. */
const struct approver *command_approver(void);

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
