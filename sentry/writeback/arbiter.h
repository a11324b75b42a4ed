/* Settles a home's locks with the other runs that use it. */
#pragma once

#include "abi/warden/client.h"
#include "abi/warden/home.h"
#include "vfs/core/lock.h"
#include "vfs/overlay/node.h"

/* A question for the host. They are asked in order, each after a flush that began after it. */
struct appeal {
    struct list link; /* on `appeals`, until it is answered */
    uint64_t flush;
    struct holder *holder;
    enum lock_action action;
    struct lock_span span;
    int result;
    void (*answered)(struct appeal *appeal);
};

/* While it has all of a home's locks reserved, a run settles them without the host. */
struct reservation {
    enum {
        RESERVATION_NONE,
        RESERVATION_PENDING, /* it is being asked for or ended */
        RESERVATION_GRANTED, /* but earlier appeals may still need the host */
        RESERVATION_IN_USE,
    } state;
    struct appeal appeal;  /* for it, and then for its end */
    struct appeal telling; /* the host of one holder's locks, which is on no list */
    struct timer timer;    /* to end it */
    unsigned streak;       /* of calls with no long gap, since it was last refused */
    nanos last_call;
};

struct arbiter {
    /* The caller sets these. */
    struct overlay *home;
    uint32_t share;
    /* Returns its number. With `unmaps`, what is no longer mapped is let go first. */
    uint64_t (*want_flush)(struct arbiter *arbiter, bool unmaps);
    void (*served)(struct arbiter *arbiter);

    /* Private. */
    struct lock_manager manager;
    struct list holders, appeals;
    bool number_taken[LOCK_HOLDERS_MAX];
    struct warden_query query;
    uint64_t flushed;
    bool is_behind; /* that flush has failed */
    struct appeal *asked;
    struct reservation reservation;
};

void arbiter_start(struct arbiter *arbiter);
/* The run is ending. Its locks stand until its last changes are written. */
void arbiter_stop(struct arbiter *arbiter);

/*
 * The host has been offered all up to `flush`. Asks what waited for that, with the home frozen, and
 * then calls `served`, which is to thaw it.
 */
void arbiter_serve(struct arbiter *arbiter, uint64_t flush, bool failed);
