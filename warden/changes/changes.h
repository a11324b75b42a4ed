/*
 * What the rest of the warden does with the changes that a guest makes to its shares.
 *
 * A share's `keeping`, in the view, says what becomes of them. To have one behave as a container's
 * bind mount, give it KEEP_IN_STEP and leave `guarded` false; nothing here need be called.
 */
#pragma once

#include "abi/helpers/commit.h"
#include "warden/limits/outcome.h"
#include "warden/services/link.h"

struct connection;

/* Opens the shares. On failure, says why and returns -errno. */
MUST_CHECK int changes_start(void);
/* Should a sandbox that is being ended be asked for its changes? */
bool changes_tracked(void);
/* Has it begun to send the last of them? */
bool changes_handed_over(void);
/* Is it yet to finish that? */
bool changes_awaited(void);
/*
 * The grace that it has earned since the last call: by what it has sent, of which the sum is
 * bounded, and what it was `charged` for waiting on a long commit.
 */
nanos changes_take_credit(nanos charged);
void changes_reset_credit(void); /* when a wait begins */
/* What it has to begin with. */
#define CHANGES_GRACE (10 * SECOND)

/* After the sandbox is gone: keeps on disk whatever must not be lost. It does not wait for stderr.
 */
void changes_secure(const struct ending *ending);
/* And then does what the options ask. False if that failed, and it said why. */
MUST_CHECK bool changes_finish(const struct ending *ending);
/* With --review, that ends by calling this, which asks for the last jobs. -EPIPE: none can be done.
 */
extern bool (*changes_reviewer)(void);
MUST_CHECK int changes_review_job(enum commit_job job, int status, int fd);

/* The `diff` and `commit` requests of a live sandbox. */
void changes_serve_client(struct connection *connection);
/*
 * With the guests frozen, runs the sentry until the host has all that they wrote through, and then
 * calls `done`. False, and does neither, if no share is written through.
 */
MUST_CHECK bool changes_flush_frozen(void (*done)(void));

void serve_changes(struct request *request);
void serve_committed(struct request *request);
void serve_hidden(struct request *request);
