/*
 * A question on a terminal that a guest may have been using, and may have left in any state. The
 * caller keeps the guest away from it meanwhile.
 */
#pragma once

#include "warden/oversight/approval.h"

#define PROMPT_SUBJECT_MAX (64 * KIB) /* that is ever shown */

struct prompt {
    int fd; /* non-blocking */
    const char *verb, *subject;
    size_t subject_len; /* before any cut to PROMPT_SUBJECT_MAX */
    void (*done)(enum answer answer);
};

/* One at a time. Unless this fails or is closed, `done` is called from the event loop. */
MUST_CHECK int prompt_open(const struct prompt *what);
/* Withdraws it, if it is open. */
void prompt_close(void);
