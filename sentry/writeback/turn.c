#include "sentry/writeback/turn.h"

#include <errno.h>

#include "abi/warden/home.h"
#include "base/call.h"
#include "vfs/writeback/home.h"

/* A long turn spares the host many small batches. If others want one, it ends once it is idle. */
#define TURN_MAX        (100 * MILLISECOND)
#define IDLE_MAX        (10 * MILLISECOND)
#define CONTENTION_LIFE SECOND

static void ask(const struct turn *turn, struct warden_query *query, enum lock_action action)
{
    struct {
        struct changes_request head;
        struct lock_request lock;
        char path[sizeof(uint64_t)];
    } request = {.head = {CHANGES_LOCK, turn->share}, .lock.action = action};

    warden_query_send(query, REQUEST_CHANGES, &request, sizeof request, -1);
}

static void time_is_up(struct timer *timer)
{
    struct turn *turn = container_of(timer, struct turn, timer);

    if (!turn->is_held)
        return ask(turn, &turn->taking, LOCK_ACTION_TAKE_TURN);
    turn->ends_at_flush = true;
    turn->want_flush(turn);
}

static void set_end(struct turn *turn)
{
    nanos end = turn->began_at + TURN_MAX;
    bool is_contended = turn->contended_at && turn->began_at - turn->contended_at < CONTENTION_LIFE;

    timer_arm(&turn->timer, is_contended ? MIN(end, time_now() + IDLE_MAX) : end);
}

static void try_again_soon(struct turn *turn)
{
    turn->contended_at = time_now();
    timer_arm(&turn->timer, lock_retry_time(turn->wanted_at));
}

/* If the host cannot be asked it cannot be written either, and the calls may as well go on. */
static void taken(struct warden_query *query, long result, const void *reply, int fd)
{
    struct turn *turn = container_of(query, struct turn, taking);

    if (result == -EAGAIN)
        return try_again_soon(turn);
    (void)!home_catch_up(turn->home);
    turn->is_held = true;
    turn->wanted_at = 0;
    turn->began_at = time_now();
    set_end(turn);
    wait_wake(&turn->began, WAIT_ANY);
}

static void ended(struct warden_query *query, long result, const void *reply, int fd)
{
}

int turn_take(struct turn *turn)
{
    if (turn->is_held) {
        turn->ends_at_flush = true;
        set_end(turn);
    }
    if (turn->is_held || !current_call)
        return 0;
    if (!turn->wanted_at) {
        turn->wanted_at = time_now();
        turn->taking.answered = taken;
        turn->ending.answered = ended;
        turn->timer.fire = time_is_up;
        ask(turn, &turn->taking, LOCK_ACTION_TAKE_TURN);
    }
    return call_wait_uninterruptible(&turn->began);
}

void turn_note_flush(struct turn *turn)
{
    if (!turn->ends_at_flush)
        return;
    turn->is_held = turn->ends_at_flush = false;
    timer_cancel(&turn->timer);
    ask(turn, &turn->ending, LOCK_ACTION_END_TURN);
}
