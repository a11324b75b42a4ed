/*
 * Locks in a home, which cordon-commit takes on the host for the sentry. A CHANGES_LOCK is followed
 * by a `struct lock_request` and the file's path, with its NUL. None waits: what is in another's
 * hands is -EAGAIN.
 *
 * The helper opens the file once for each holder, so the host's kernel weighs each lock against all
 * the others. If the path no longer leads to that file, the answer is -ESTALE. If another run
 * has reserved all locks it is -EBUSY, and that run will soon give them up.
 */
#pragma once

#include <stdint.h>

#include "base/timer.h"

#define LOCK_HOLDERS_MAX 512
#define LOCK_RANGES_MAX  4096 /* of all holders together */

/* Nothing announces that another run has let go, so the sentry asks again, ever less often. */
#define LOCK_RETRY_MAX (15 * MILLISECOND)

static inline nanos lock_retry_time(nanos since)
{
    nanos now = time_now();

    return now + MIN(MILLISECOND + (now - since) / 4, LOCK_RETRY_MAX);
}

enum lock_action {
    LOCK_ACTION_SET,   /* F_OFD_SETLK */
    LOCK_ACTION_TEST,  /* F_OFD_GETLK. The reply is a `struct lock_span` */
    LOCK_ACTION_WHOLE, /* flock */
    LOCK_ACTION_CLOSE, /* the holder's number is then free */

    /* The rest have no holder, and an empty path. They come in pairs, of a claim and its end. */
    LOCK_ACTION_TAKE_TURN, /* to change names, which one run has at a time */
    LOCK_ACTION_END_TURN,
    LOCK_ACTION_RESERVE, /* all locks, if no other run that is going on has asked for any */
    LOCK_ACTION_END_RESERVATION,
};

/* Which of the two a run has, as bits, once one of those four has been answered. */
static inline unsigned lock_claims_after(unsigned claims, enum lock_action action, bool granted)
{
    unsigned bit = action < LOCK_ACTION_RESERVE ? 1 : 2;
    bool is_claim = action == LOCK_ACTION_TAKE_TURN || action == LOCK_ACTION_RESERVE;

    return is_claim && granted ? claims | bit : claims & ~bit;
}

struct lock_span {
    int64_t type, start, len; /* as in `struct flock` */
};

struct lock_request {
    uint32_t action, holder;
    uint64_t ino;
    struct lock_span span;
};
