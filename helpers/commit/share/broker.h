/*
 * cordon-commit's wall, and the few things that are done for it from outside that. Before it
 * confines itself it forks a broker, so that it needs no right to fork or execute at all.
 */
#pragma once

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
void broker_remove_given(void);

/* As in base/host/helper.h, but only cordon-git and cordon-layer, and one at a time. */
MUST_CHECK int broker_start_helper(const char *const *args, int input, int output);
MUST_CHECK int broker_finish_helper(const char *what, const char *path);
MUST_CHECK int broker_run(const char *const *args, int input, const char *what, const char *path);
