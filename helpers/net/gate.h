/*
 * The one place where a look-up, a connection or a server name is allowed or refused, and where the
 * user is told of a refusal. Nothing reaches the host's network or resolver without passing here.
 */
#pragma once

#include "helpers/net/policy.h"
#include "warden/oversight/approval.h"
#include "warden/plan/options.h"

/* Reads the rules. On failure, says why and returns -errno. */
MUST_CHECK int gate_configure(const struct options *options);
const struct policy *gate_policy(void);
bool gate_is_open(void);

/* A new attempt, before its name is resolved. These return 0, or the -errno for the guest. */
MUST_CHECK int gate_admit(const struct attempt *attempt);
/* The same attempt again, with an address or a claim. */
MUST_CHECK int gate_check(const struct attempt *attempt);
/* It has passed, and is about to be made: logs it. Returns 0. */
int gate_record(const struct attempt *attempt);
/* Refuses for a reason that no rule would lift. */
int gate_refuse(const struct attempt *attempt, const char *reason);

/* Has an admitted attempt yet to be approved? */
bool gate_must_ask(const struct attempt *attempt);
/* Fills in all but `answered`, and asks. gate_forget must follow, and is harmless otherwise. */
void gate_ask(struct question *question, const struct attempt *attempt);
void gate_forget(struct question *question);
