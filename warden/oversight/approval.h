/* Questions for the user, or for the user's --approver. They are put one at a time, in order. */
#pragma once

#include <jansson.h>

#include "base/hash.h"
#include "base/list.h"

enum answer {
    ANSWER_NO,
    ANSWER_ONCE,
    ANSWER_ALWAYS,
    ANSWER_NOBODY, /* could be asked */
};

extern const char *const answer_names[ANSWER_NOBODY + 1];

/* "Always" covers questions with the same topic and subject. */
struct question {
    struct topic *topic;
    uint64_t id;     /* by which it is withdrawn */
    char *subject;   /* printable ASCII */
    json_t *request; /* for the approver and the log */
    void *detail;    /* for the asker */
    size_t bytes;    /* about how many all that takes */

    /* Private. */
    struct list link;
    struct hash_node by_id;
};

struct topic {
    const char *verb; /* "run" */
    /* Called from the event loop, with NULL or with why it is refused. */
    void (*answered)(struct question *question, const char *refusal);
    size_t count, bytes; /* of its questions that are open */
    json_t *always;      /* private: the set of subjects that have had that answer */
};

/* Frees its subject, its request and its detail. */
void question_release(struct question *question);

/* Copies it, and takes those three over. */
void approval_ask(const struct question *given);
void approval_withdraw(const struct topic *topic, uint64_t id); /* if there is such a question */
void approval_withdraw_all(const struct topic *topic);

/* Who answers questions, and how they are put. A run has one. */
struct approver {
    const char *who;              /* for the log */
    const char *refused, *absent; /* the reasons for ANSWER_NO and ANSWER_NOBODY */
    /* Unless this fails or is withdrawn, approval_answer is called from the event loop. */
    int (*pose)(const struct question *question);
    void (*withdraw)(void); /* called after an answer too */
};

/* Answers the question that is being put, if there is one. */
void approval_answer(enum answer answer);
/* Takes it back, and puts it again if the event loop goes on. */
void approval_postpone(void);
