/*
 * cordon-commit's wall, and the few things that are done for it from outside that. Before it
 * confines itself it forks a broker, so that it needs no right to fork or execute at all.
 */
#pragma once

#include "base/text.h"
#include "helpers/confine/confine.h"

struct confinement {
    struct grant *shares;
    size_t share_count;
    bool keeps;        /* it may want the state directory, which must then be made beforehand */
    bool is_traceless; /* a container's, which must leave nothing on its node */
    const char *given; /* the file that `cordon apply` was given, or NULL */
};

/* Starts the broker and raises the wall. On failure, says why and returns -errno. */
MUST_CHECK int broker_confine(const struct confinement *confinement);
/* Waits until it has gone. */
void broker_stop(void);
bool broker_leaves_no_trace(void);

/* A file of mode 0600 in that kept_place, or -errno. */
MUST_CHECK int broker_open_nameless(size_t choice);
int broker_remove_given(void);

/* A job for cordon-git or cordon-layer. If it fails, the user is told "cannot WHAT PATH" and why.
 */
struct helper_job {
    const char *what, *path;
    const char *args[6]; /* from the program's name */
};

/* Each returns 0 or -errno. One job runs at a time, and one that has started must be finished. */
MUST_CHECK int broker_start(const struct helper_job *job, int input, int output);
MUST_CHECK int broker_finish(void);
/* Both at once. The output is appended. */
MUST_CHECK int broker_run(const struct helper_job *job, const struct text *input,
                          struct text *output);
