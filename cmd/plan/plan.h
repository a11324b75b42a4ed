/* From options to a plan: the defaults, the image, the user, the environment and the view. */
#pragma once

#include "abi/plan/plan.h"

/*
 * Call it before anything is opened. Fills the gaps below SENTRY_FD_FIRST_FREE, and notes which of
 * the caller's standard streams were closed.
 */
MUST_CHECK int reserve_fds(bool closed_stdio[3]);

/* First, so that a bad path fails before the run, and that they record any later failure. */
MUST_CHECK int plan_open_records(const struct options *options);

/* Applies the defaults. On failure, says why and returns -errno. */
MUST_CHECK int limits_choose(struct limits *chosen, const struct options *options);
MUST_CHECK int plan_spill(struct plan *plan); /* likewise */

/*
 * For --secret and HTTP rules. Starts cordon-http, and sets `authority`. The command then has
 * placeholders, and this process has no value. Fails likewise.
 */
MUST_CHECK int plan_secrets(struct plan *plan, struct options *options);
/* After that, for the guest's environment. */
void secrets_give_placeholders(struct words *env);
/* For a process that has forked the warden, and stays. */
void secrets_forget(struct options *options);
/* The caller's SSL_CERT_FILE, or NULL if there is none to read. Fails likewise. */
MUST_CHECK int read_callers_roots(char **pem);
/* The rule for the host of NAME@HOST[:PORT], with its port. */
const char *secret_host(const char *secret);

/* The last step of any plan: opens and encodes what the warden needs. Fails in the same way. */
MUST_CHECK int plan_complete(struct plan *plan);
/* Its parts. */
MUST_CHECK int plan_network(struct plan *plan);
MUST_CHECK int plan_trust(struct plan *plan);
MUST_CHECK int plan_ssh_agent(struct plan *plan);
MUST_CHECK int plan_proxy(struct plan *plan);
void read_host_roots(struct text *out); /* as PEM; none if the host has no bundle */
void plan_describe_launch(struct plan *plan);
void plan_describe_shares(struct plan *plan);

/* See `advise` in the plan. */
const char *plan_advise(const struct plan *plan, const char *missed);

/* Runs `options->command`, or serves clients if there is none. Exits as docs/cli.md says. */
_Noreturn void plan_and_run(const struct options *options);
