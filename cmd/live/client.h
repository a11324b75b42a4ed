/*
 * A client of a live sandbox; docs/live.md has the requests. Replies come from the sandbox: they
 * are well formed, and otherwise may be hostile.
 *
 * A `sandbox` is a name, or the path of a socket if it holds a slash. Nothing here prints, but for
 * live_complain.
 */
#pragma once

#include <sys/types.h>

#include "abi/warden/live.h"
#include "base/fields.h"

#define LIVE_PIPE_BYTES MIB /* for files: the most that any user may ask for */

/* One request, on a connection of its own. Start it with live_call_new. */
struct live_call {
    const char *sandbox;
    struct text request;   /* add to it with fields_add */
    int fds[LIVE_FDS_MAX]; /* add to it with live_pass */
    size_t fd_count;
    int socket;          /* to poll, once it is sent */
    struct fields reply; /* the latest; good until the next */

    struct text received; /* private */
    size_t consumed;
};

struct live_call live_call_new(const char *sandbox, const char *op);
/* Hangs up, which cancels a request that is not over. */
void live_call_release(struct live_call *call);
#define AUTO_CALL CLEANUP(live_call_release)

/* Sends `fd`, which stays the caller's, with the request, and names it in the field `key`. */
void live_pass(struct live_call *call, const char *key, int fd);

/* Connects and sends. -ECONNREFUSED if there is no such sandbox. */
MUST_CHECK int live_send(struct live_call *call);
/* Waits for the next reply. 0, or the -errno that it holds; -ESHUTDOWN if the sandbox has ended. */
MUST_CHECK int live_receive(struct live_call *call);
/* Both. */
MUST_CHECK int live_ask(struct live_call *call);
/*
 * Asks for a `read` or a `write`, with a new pipe as `key`. Returns the near end, which blocks and
 * is the caller's to close; or -errno.
 */
MUST_CHECK int live_transfer(struct live_call *call, const char *key);
/* A reply has been read ahead, so the socket will not show it. */
bool live_reply_waits(const struct live_call *call);

/* Why one of those failed, in words. Good until the next call. */
const char *live_explain(const struct live_call *call, int error);
/* Says that on stderr, and returns cordon's exit status for it. */
int live_complain(const struct live_call *call, int error);
/* The same for an `exec` that did not start. */
int live_complain_of_exec(const struct live_call *call, int error);

struct live_attachment {
    bool terminal; /* give the process one, and make the caller's raw if stdin is one */
    bool no_input;
    bool attends; /* show the sandbox's notices and questions on the caller's terminal, if any */
    void (*started)(void *context, pid_t pid); /* may be NULL */
    void *context;
};

/*
 * Sends an `exec` call that has no streams yet, and stands in for the process until it ends: relays
 * the caller's 0, 1 and 2, whatever they are, its signals and its window size. Returns the exit
 * status as a shell would give it, or one of cordon's own, having said why.
 */
int live_attach(struct live_call *call, const struct live_attachment *how);
