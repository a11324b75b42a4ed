/* The warden's end of cordon-terminal, which is the only one to look into a guest's output. */
#pragma once

#include "abi/helpers/terminal.h"
#include "base/host/helper.h"
#include "base/text.h"

/* All zeroes has not been started. */
struct filter {
    struct terminal_debt debt;

    /* Private. */
    enum {
        FILTER_UNSTARTED,
        FILTER_STARTED,
        FILTER_USED,
        FILTER_GONE
    } stage;
    struct helper helper;
    int socket;
};

/* Optional: a filter that is started early is ready by the time that there is output. */
void filter_start(struct filter *filter);
/*
 * Appends what may pass to `out`, after whatever turns the guest's switches on or off to match
 * `attached`. If the helper fails, so does `out`.
 */
void filter_run(struct filter *filter, bool attached, const char *bytes, size_t len,
                struct text *out);
void filter_stop(struct filter *filter);
