/*
 * The one place where a look-up, a connection or a server name is allowed or refused. Nothing
 * reaches the host's network or resolver without passing here. The warden is told, and tells the
 * user. Each `int` is 0, or the -errno for the guest.
 */
#pragma once

#include "abi/net/fault.h"
#include "helpers/net/opening.h"
#include "helpers/net/policy.h"

/* Reads the file of ORDER_SETUP into these, and closes it. */
int check_setup(int fd);
extern struct policy rules;
extern struct net_settings net_settings;

/* A new attempt, before its name is resolved. */
MUST_CHECK int check_admit(const struct attempt *attempt);
/* Counts it for --connect-rate. */
MUST_CHECK int check_rate(const struct attempt *attempt);
/* Has an admitted attempt yet to be approved by the user? */
bool check_must_ask(const struct attempt *attempt);
/* The same attempt again, with an address or a claim. */
MUST_CHECK int check_rules(const struct attempt *attempt);
/* It has passed, and is about to be made. Returns once that is in the audit log. */
MUST_CHECK int check_record(const struct attempt *attempt);
int check_refuse(const struct attempt *attempt, struct verdict verdict);
int check_fault(const struct attempt *attempt, enum fault fault);

/* What is to become of a client's first bytes. */
enum course {
    COURSE_HOLD,  /* wait for more */
    COURSE_PROBE, /* send them, and check again with more */
    COURSE_PASS,  /* send them, and all that follows */
    COURSE_READ,  /* it is for cordon-http: plain HTTP, or TLS that must be intercepted */
};

/* Returns that, or -errno. The arguments are as for opening_parse. */
MUST_CHECK int check_opening(const struct attempt *attempt, const void *bytes, size_t len,
                             bool last, struct claims *claims);
