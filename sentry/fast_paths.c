#include "sentry/fast_paths.h"

#include "base/arena.h"
#include "sentry/exit.h"
#include "sentry/host.h"
#include "vfs/version.h"

/* Lending a descriptor costs about as much as this many calls, or copying this much twice. */
#define LEND_AFTER_CALLS 4
#define LEND_FOR_BYTES   (128 * KIB)

/* How long retired memory may wait for a look at every thread, when there are many. */
#define GRACE_PATIENCE (5 * MILLISECOND)

static struct shared_globals *shared;

/* ---- Grace periods: retired blocks are freed once no thread can still be using them. ---- */

static void advance_grace(struct work *work);
static void grace_timer_fired(struct timer *timer);

static struct work grace_work = {.run = advance_grace};
static struct timer grace_timer = {.fire = grace_timer_fired};
static size_t retired_lately, threads_seen;

/* `begin` notes the leased calls that are under way. True if none of those noted still is. */
static bool leased_calls_over(bool begin)
{
    bool over = true;
    threads_seen = 0;
    FULL_FENCE();
    list_for_each(space, &all_spaces, struct space, link) {
        list_for_each(host, &space->threads, struct host_thread, link) {
            uint32_t now = LOAD_SHARED(host->mailbox->leased_calls);
            if (begin)
                host->awaited_leased_call = now;
            over = over && !(now % 2 && now == host->awaited_leased_call);
            threads_seen++;
        }
    }
    return over;
}

static void advance_grace(struct work *work)
{
    static bool waiting;
    retired_lately = 0;
    if (waiting && leased_calls_over(false)) {
        arena_free_condemned();
        waiting = false;
    }
    if (!waiting && arena_condemn_retired()) {
        waiting = !leased_calls_over(true);
        if (!waiting)
            arena_free_condemned();
    }
    timer_arm(&grace_timer, waiting ? time_now() + GRACE_PATIENCE : NEVER);
}

static void grace_timer_fired(struct timer *timer)
{
    loop_schedule(&grace_work);
}

static void block_retired(void)
{
    if (++retired_lately > threads_seen / 4)
        loop_schedule(&grace_work);
    else if (!grace_timer.armed)
        timer_arm(&grace_timer, time_now() + GRACE_PATIENCE);
}

static uint64_t take_marks(uint64_t *marks)
{
    return LOAD_SHARED(*marks) ? __atomic_exchange_n(marks, 0, __ATOMIC_SEQ_CST) : 0;
}

static void make_queued_calls(void)
{
    queues_drain(take_marks(&shared->calls_queued));
}

void fast_paths_catch_up(void)
{
    if (!shared)
        return;
    make_queued_calls();
    leases_close_queued(take_marks(&shared->closes_queued), make_queued_calls);
}

static void lock_taken(void)
{
    fast_paths_catch_up();
    task_collect_leaver(&shared->leaver);
}

void fast_paths_init(struct shared_globals *globals)
{
    shared = globals;
    shared->fast_paths = true;
    versions_init(shared->counters);
    arena_on_retire(block_retired);
    loop_on_lock(lock_taken);
}

void fast_paths_suspend(bool suspended)
{
    if (shared)
        STORE_SHARED(shared->fast_paths, !suspended);
}

/* ---- Leases. ---- */

void task_offer_lease(struct task *t, int fd, struct lease_hint hint)
{
    struct fd_table *table = t->caller.fds;
    struct file *file = fd_lookup(table, fd);
    /* While its queued calls are made, the thread is running, and ahead of what they would show. */
    if (!file || !t->in_call || !lease_offer(table, fd, file, hint))
        return;
    t->host->mailbox->fds = table->shared;
    if (file->lease->sole_rights)
        queue_open(t);
}

int task_lend_for_read(struct task *t, int fd, struct file *file, size_t len)
{
    struct backing backing;
    if (!file->lease || t->call.progress || !file->ops->lendable ||
        !file->ops->lendable(file, &backing))
        return 0;
    uint64_t *note = &t->host->mailbox->loan_notes[backing.id % LOAN_NOTES];
    bool worthwhile = loan_exists(t->host->space, backing.id) ||
                      file->lease->renewals >= LEND_AFTER_CALLS ||
                      MIN(len, (uint64_t)file_inode(file)->size) >= LEND_FOR_BYTES;
    if (!worthwhile || LOAD_SHARED(*note) >> LOAN_NOTE_BITS == backing.id)
        return 0;
    int lent = loan_for(t->host, &backing);
    if (lent < 0)
        return t->host->wait == AT_THE_DESK ? -EWAIT_UNINTERRUPTIBLE : 0;
    STORE_SHARED(*note, backing.id << LOAN_NOTE_BITS | lent);
    task_offer_lease(t, fd, (struct lease_hint){0});
    return len >= LEND_FOR_BYTES ? -ERESTART_CALL : 0;
}
