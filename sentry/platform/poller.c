#include "sentry/platform/poller.h"

#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "arch/cpu.h"
#include "sentry/platform/listener.h"

/* Each call pays for this much polling, and no more than the maximum can be saved up. */
#define PAY         (30 * MICROSECOND)
#define SAVINGS_MAX (400 * MICROSECOND)

#define CALLS_BEFORE_FIRST_SHIFT 128 /* a short program would not repay making the thread */
#define RUSH_CALLS               8   /* so many calls, at a rate that would pay, start a shift */

/* The poller offers its core this often, and leaves if it has been without it for so long. */
#define OFFER_INTERVAL (100 * MICROSECOND)
#define DISPLACED      (30 * MICROSECOND)

/* After a shift of fewer calls than this, the poller stays away for ever longer. */
#define WORTHWHILE_CALLS           16
#define WORTHWHILE_CALLS_DISPLACED 256
#define ABSENCE_MIN                (100 * MICROSECOND)
#define ABSENCE_MAX                (20 * MILLISECOND)

static uint32_t on_duty;   /* a futex; set under the lock, and cleared by the poller */
static nanos absent_until; /* the poller's to write, while on duty */

struct shift {
    nanos now, paid_until, next_offer;
    nanos absent; /* from its core, since some time before the shift */
    unsigned calls;
};

static void serve_posted(struct shift *shift, uint32_t *slot, uint32_t host_tid)
{
    loop_lock();
    bool served = platform_on_posted((pid_t)host_tid);
    STORE_SHARED(*slot, POLL_SLOT_OPEN);
    /* Whoever a deferred call wakes is likely to be queued on this core. */
    if (loop_unlock())
        shift->next_offer = 0;
    nanos began = shift->now;
    shift->now = time_now();
    shift->calls += served;
    if (served)
        shift->paid_until =
            MIN(shift->paid_until + shift->now - began + PAY, shift->now + SAVINGS_MAX);
}

static nanos time_off_core(nanos now)
{
    return now - time_on(CLOCK_THREAD_CPUTIME_ID);
}

/* False if someone has taken it, now or since the last offer. */
static bool offer_core(struct shift *shift)
{
    sched_yield();
    shift->now = time_now();
    shift->next_offer = shift->now + OFFER_INTERVAL;
    STORE_SHARED(SHARED_GLOBALS->poller_core, current_core());
    nanos before = shift->absent;
    shift->absent = time_off_core(shift->now);
    return shift->absent - before < DISPLACED;
}

/* Runs without the lock. True if it was worthwhile. */
static bool work_shift(void)
{
    uint32_t *slot = &SHARED_GLOBALS->poll_slot;
    struct shift shift = {.now = time_now()};
    shift.absent = time_off_core(shift.now);
    shift.paid_until = shift.now + PAY;
    shift.next_offer = shift.now + OFFER_INTERVAL;
    STORE_SHARED(SHARED_GLOBALS->poller_core, current_core());
    STORE_SHARED(*slot, POLL_SLOT_OPEN);
    bool kept = true;
    for (; kept && shift.now < shift.paid_until; shift.now = time_now()) {
        uint32_t host_tid = LOAD_SHARED(*slot);
        if (host_tid != POLL_SLOT_OPEN)
            serve_posted(&shift, slot, host_tid);
        else
            cpu_relax();
        kept = shift.now < shift.next_offer || offer_core(&shift);
    }
    STORE_SHARED(*slot,
                 POLL_SLOT_CLOSED); /* whoever has just come sees this, and uses the carrier */
    kept = kept && time_off_core(shift.now) - shift.absent < DISPLACED;
    return shift.calls >= (kept ? WORTHWHILE_CALLS : WORTHWHILE_CALLS_DISPLACED);
}

static void *run_poller(void *unused)
{
    for (nanos absence = 0;;) {
        while (!LOAD_SHARED(on_duty))
            syscall(SYS_futex, &on_duty, FUTEX_WAIT, 0, NULL);
        absence = work_shift() ? absence / 4 : MIN(2 * absence + ABSENCE_MIN, ABSENCE_MAX);
        absent_until = time_now() + absence;
        STORE_SHARED(on_duty, 0);
    }
    return NULL;
}

void poller_note_call(void)
{
    static uint64_t calls;
    static nanos last_look;
    static bool hired;
    if (++calls < CALLS_BEFORE_FIRST_SHIFT || calls % RUSH_CALLS || !settings.fast_paths ||
        settings.cpus < 2)
        return;
    nanos now = time_now();
    bool rush = now - last_look < RUSH_CALLS * PAY;
    last_look = now;
    if (!rush || LOAD_SHARED(on_duty) || now < absent_until)
        return;
    hired = hired || loop_start_thread(run_poller, NULL) == 0;
    STORE_SHARED(on_duty, hired);
    loop_wake_futex(&on_duty);
}
