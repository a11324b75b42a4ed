/* Questions for the user, or for the user's --approver. They are put one at a time, in order. */
#pragma once

#include <jansson.h>

#include "base/list.h"

enum answer {
    ANSWER_NO,
    ANSWER_ONCE,
    ANSWER_ALWAYS,
    ANSWER_NOBODY, /* could be asked */
};

extern const char *const answer_names[ANSWER_NOBODY + 1];
typedef void answer_handler(enum answer answer);

/* Zero it, and set the first four. "Always" covers questions with the same verb and subject. */
struct question {
    const char *verb;    /* "run" */
    const char *subject; /* printable ASCII */
    json_t *request;     /* for the approver and the log; borrowed */
    /* Called from the event loop, with NULL or with why it is refused. */
    void (*answered)(struct question *question, const char *refusal);

    struct list link;
};

void approval_ask(struct question *question);
/* Does nothing to one that has been answered, or was never asked. */
void approval_withdraw(struct question *question);

/* Who answers questions, and how they are put. */
struct approver {
    const char *who;              /* for the log */
    const char *refused, *absent; /* the reasons for ANSWER_NO and ANSWER_NOBODY */
    /* Unless this fails or is withdrawn, `done` is called from the event loop. */
    int (*pose)(const struct question *question, answer_handler *done);
    void (*withdraw)(void);
};

void approval_configure(const struct approver *chosen);
/* Takes the open question back, and puts it again once the event loop goes on. */
void approval_postpone(void);
/* Answers the open question, if there is one, in its approver's stead. */
void approval_overrule(enum answer answer);
void approval_finish(void);
