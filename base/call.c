#include "base/call.h"

#include <errno.h>

#include "base/heap.h"

/* How long one attempt may keep the lock, and how many may follow each other while it is held. */
#define TURN               (20 * MILLISECOND)
#define ROUND_ATTEMPTS_MAX 64

struct subscription {
    struct waiter waiter;
    struct list link; /* on its call's `subscriptions` */
    struct call *call;
};

struct call *current_call;

static struct list woken;
static void (*retry_call)(struct call *call);

void call_wake(struct call *call)
{
    if (!list_linked(&call->ready_link))
        list_append(&woken, &call->ready_link);
}

static void subscription_woken(struct waiter *waiter, unsigned events)
{
    call_wake(container_of(waiter, struct subscription, waiter)->call);
}

static void deadline_passed(struct timer *timer)
{
    call_wake(container_of(timer, struct call, timer));
}

int call_wait(struct wait_queue *queue, unsigned events)
{
    struct subscription *subscription = heap_new(struct subscription);
    if (!subscription)
        return -ENOMEM;
    subscription->waiter = (struct waiter){.events = events, .wake = subscription_woken};
    subscription->call = current_call;
    list_append(&current_call->subscriptions, &subscription->link);
    wait_add(queue, &subscription->waiter);
    return -EWAIT;
}

void call_add_note(struct call_note *note)
{
    list_append(&current_call->notes, &note->link);
}

struct call_note *call_find_note(uint64_t key)
{
    list_for_each(note, &current_call->notes, struct call_note, link)
        if (note->key == key)
            return note;
    return NULL;
}

nanos call_since(void)
{
    return current_call ? (current_call->since = current_call->since ?: time_now()) : time_now();
}

bool call_timed_out(nanos timeout)
{
    struct call *call = current_call;
    if (call->deadline != NEVER)
        return time_now() >= call->deadline;
    if (timeout <= 0)
        return true;
    if (timeout != NEVER)
        call->deadline = time_add(time_now(), timeout);
    return false;
}

int call_yield(void)
{
    struct call *call = current_call;
    nanos now = time_now();

    call->turn_began = call->turn_began ?: now;
    call->retry_at = now - call->turn_began > TURN ? now : 0;
    return call->retry_at ? -EWAIT : 0;
}

int call_wait_briefly(void)
{
    current_call->retry_at = time_now() + MILLISECOND;
    return -EWAIT_UNINTERRUPTIBLE;
}

void call_begin(struct call *call)
{
    *call = (struct call){.deadline = NEVER, .timer.fire = deadline_passed};
}

void call_park(struct call *call)
{
    call->retried = true;
    timer_arm(&call->timer, call->retry_at ?: call->deadline);
    call->retry_at = call->turn_began = 0;
}

void call_unpark(struct call *call)
{
    list_for_each(subscription, &call->subscriptions, struct subscription, link) {
        wait_remove(&subscription->waiter);
        list_remove(&subscription->link);
        heap_free(subscription);
    }
    timer_cancel(&call->timer);
    list_remove(&call->ready_link);
    call->lacks_answer = false;
}

long call_finish(struct call *call)
{
    long result = 0;

    list_for_each(note, &call->notes, struct call_note, link)
        result = result ?: note->finish ? note->finish(note) : 0;
    return result;
}

void call_drop_notes(struct call *call)
{
    list_for_each(note, &call->notes, struct call_note, link) {
        list_remove(&note->link);
        if (note->drop)
            note->drop(note);
        else
            heap_free(note);
    }
}

void call_end(struct call *call)
{
    call_unpark(call);
    if (call->state && call->drop_state)
        call->drop_state(call->state);
    call->state = NULL;
    call->attempt = NULL;
    call_drop_notes(call);
}

bool call_run(struct call *call, int (*attempt)(struct call *call))
{
    struct call *outer = current_call;

    call_unpark(call);
    if (!call->attempt)
        call_begin(call);
    call->attempt = attempt;
    current_call = call;
    int result = attempt(call);
    bool parked = result != -EDONE && (call_is_wait(result) || call->lacks_answer);
    if (parked)
        call_park(call);
    else if (result != -EDONE)
        call_end(call);
    current_call = outer;
    return parked;
}

void calls_set_retry(void (*retry)(struct call *call))
{
    retry_call = retry;
}

/* An attempt that fails may wake its own call, or one that wakes it in turn, and so for ever. */
void calls_retry_woken(void)
{
    static uint64_t round;
    struct call *call;

    round++;
    while ((call = list_first(&woken, struct call, ready_link))) {
        call_unpark(call);
        call->attempts = call->round == round ? call->attempts + 1 : 0;
        call->round = round;
        if (call->attempts >= ROUND_ATTEMPTS_MAX)
            timer_arm(&call->timer, 0);
        else if (call->attempt)
            call_run(call, call->attempt);
        else
            retry_call(call);
    }
}
