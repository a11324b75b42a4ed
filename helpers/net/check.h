/*
 * The one place where a look-up, a connection or a server name is allowed or refused. Nothing
 * reaches the host's network or resolver without passing here. The warden is told, and tells the
 * user. Each `int` is 0, or the -errno for the guest.
 */
#pragma once

#include "helpers/net/policy.h"

/* The warden's first orders fill these in. */
extern struct policy rules;
extern struct net_settings net_settings;

/* A new attempt, before its name is resolved. */
MUST_CHECK int check_admit(const struct attempt *attempt);
/* Has an admitted attempt yet to be approved by the user? */
bool check_must_ask(const struct attempt *attempt);
/* The same attempt again, with an address or a claim. */
MUST_CHECK int check_rules(const struct attempt *attempt);
/* It has passed, and is about to be made. Returns once that is in the audit log. */
MUST_CHECK int check_record(const struct attempt *attempt);
int check_refuse(const struct attempt *attempt, struct verdict verdict);
