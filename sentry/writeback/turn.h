/*
 * Names in a home change only in a run's turn, which lasts until the host has those changes. So
 * O_EXCL, mkdir and link are decided here, at the speed of memory, and still exclude other runs.
 */
#pragma once

#include "abi/warden/client.h"
#include "vfs/overlay/node.h"

struct turn {
    /* The caller sets these, and zeroes the rest. */
    struct overlay *home;
    uint32_t share;
    void (*want_flush)(struct turn *turn);

    bool is_held, ends_at_flush;
    nanos wanted_at, began_at, contended_at; /* or 0 */
    struct wait_queue began;
    struct warden_query taking, ending;
    struct timer timer; /* to ask again, or to end it */
};

/* 0 if the current call may change a name now. Otherwise it waits. */
MUST_CHECK int turn_take(struct turn *turn);
/* The host has been offered all the changes so far. */
void turn_note_flush(struct turn *turn);
