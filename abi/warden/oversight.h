/*
 * REQUEST_OVERSIGHT and EVENT_OVERSIGHT: command rules, prompts and the audit log. The sentry sends
 * none of this unless its launch asks for it.
 */
#pragma once

#include "abi/warden/link.h"

/* A command is the program's real path, the path it was run by, the working directory, and argv. */
#define COMMAND_BYTES_MAX (7 * MIB)

/* Only OVERSEE_JUDGE has a reply. */
enum oversight_op {
    OVERSEE_PART,     /* text follows, and goes in front of the next request's */
    OVERSEE_JUDGE,    /* a command that matches. EACCES; or EINPROGRESS, then OVERSIGHT_ANSWER */
    OVERSEE_WITHDRAW, /* nobody waits for the answer any more */
    OVERSEE_HELD,     /* answers OVERSIGHT_HOLD */
    OVERSEE_EXEC,     /* a command follows, which now runs */
    OVERSEE_EXIT,     /* `value` is the status, as wait4 gives it */
    OVERSEE_OPEN,     /* a path follows. `value` is the flags */
    OVERSEE_REFUSED,  /* likewise, but it could not be opened */
    OVERSEE_LIMIT,    /* `value` is the enum account that was full */
};

struct oversight_request {
    uint32_t op;
    pid_t pid;
    uint64_t id;    /* of a question, or of a hold */
    uint32_t value; /* for a command: how many arguments `#!` lines have put before the script */
    uint32_t rule;  /* OVERSEE_JUDGE: the first of the launch's that matches */
};

#define OVERSIGHT_TEXT_MAX (MESSAGE_PAYLOAD_MAX - sizeof(struct oversight_request))

/* An event is one uint32_t. Its header has the id, and an answer's error. */
enum oversight_news {
    OVERSIGHT_ANSWER,
    OVERSIGHT_HOLD, /* a prompt is due: write nothing more that could reach the terminal */
    OVERSIGHT_RELEASE,
};
