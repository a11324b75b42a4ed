/* For a client that has a terminal: shows the sandbox's notices and questions on it. */
#pragma once

#include <signal.h>

#include "cmd/live/client.h"

/* What ends a prompt, besides its answer; and what must make way for it. */
struct distractions {
    int fd;                    /* once this is readable */
    const sigset_t *mask;      /* the signals that are blocked meanwhile */
    bool (*interrupted)(void); /* which means no */
    void (*lend_screen)(bool lend);
};

/* Sends an `attend` call, if there is a terminal. Do so before whatever may lead to a question. */
void attend_start(struct live_call *call);
/* Deals with what has come. The sandbox must have no way to the terminal until this returns. */
void attend_serve(struct live_call *call, const struct distractions *distractions);
