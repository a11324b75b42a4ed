#include "sentry/fast/fast_paths.h"

#include <fcntl.h>
#include <sys/syscall.h>

#include "sentry/task/syscall_table.h"
#include "vfs/core/lease.h"
#include "vfs/core/version.h"
#include "vfs/io/arena.h"

/* Lending a descriptor costs about as much as this many calls, or copying this much twice. */
#define LEND_AFTER_CALLS 4
#define LEND_FOR_BYTES   (128 * KIB)

/* How long retired memory may wait for a look at every thread, when there are many. */
#define GRACE_PATIENCE (5 * MILLISECOND)

/* ---- Grace periods: retired blocks are freed once no thread can still be using them. ---- */

static struct timer grace_timer;
static size_t retired_lately, threads_seen;

/* `begin` notes the leased calls that are under way. True if none of those noted still is. */
static bool leased_calls_over(bool begin)
{
    bool over = true;
    threads_seen = 0;
    FULL_FENCE();
    mm_for_each(mm) {
        list_for_each(host, &mm->host.threads, struct host_thread, link) {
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

static struct work grace_work = {.run = advance_grace};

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

void fast_paths_init(void)
{
    SHARED_GLOBALS->fast_paths = true;
    versions_init(SHARED_GLOBALS->counters);
    grace_timer.fire = grace_timer_fired;
    arena_on_retire(block_retired);
    loop_on_lock(journals_replay);
}

/* ---- Leases. ---- */

static void offer_lease(struct task *t, int fd, off_t reached)
{
    const struct lease *lease = lease_offer(t->caller.fds, fd, reached);
    if (!lease)
        return;
    t->host->mailbox->fds = t->caller.fds->shared;
    journal_open(t->host, !lease->has_credit     ? 0
                          : reached < (off_t)MIB ? JOURNAL_MIN
                                                 : JOURNAL_MAX);
}

static void renew_lease(struct task *t, long result)
{
    struct file *file = fd_lookup(t->caller.fds, t->args[0].i);
    if (!file || (t->nr == SYS_newfstatat && !(t->args[3].i & AT_EMPTY_PATH)))
        return;
    bool positioned = t->nr == SYS_pread64 || t->nr == SYS_pwrite64;
    off_t reached = positioned ? t->args[3].l + result : file_pos(file);
    offer_lease(t, t->args[0].i, result > 0 ? reached : 0);
}

void fast_paths_after_call(struct task *t, long result)
{
    if (!versions_enabled())
        return;
    /* What a stub wrote down while the handler ran must outdate whatever is handed out below. */
    journals_replay();
    unsigned paths = syscall_fast_paths(t->nr);
    if ((paths & FAST_OPENS) && result >= 0)
        offer_lease(t, (int)result, 0);
    else if (paths & FAST_MEMO)
        memo_record(t, result);
    if ((paths & FAST_LEASE) && (result >= 0 || result == -EAGAIN || result == -ERESTART_CALL))
        renew_lease(t, result);
}

int task_lend_for_read(struct task *t, struct file *file, size_t len)
{
    struct backing backing;
    if (!file->lease || t->call.progress || !file->ops->lendable ||
        !file->ops->lendable(file, &backing))
        return 0;
    uint64_t *note = &t->host->mailbox->fd_notes[backing.id % FD_NOTES];
    bool worthwhile = fd_cache_has(t->host->process, backing.id) ||
                      file->lease->renewals >= LEND_AFTER_CALLS ||
                      MIN(len, (uint64_t)file_inode(file)->size) >= LEND_FOR_BYTES;
    if (!worthwhile || LOAD_SHARED(*note) >> FD_NOTE_BITS == backing.id)
        return 0;
    int lent = fd_cache_get(t->host, &backing);
    if (lent < 0)
        return 0;
    STORE_SHARED(*note, backing.id << FD_NOTE_BITS | lent);
    return len >= LEND_FOR_BYTES ? -ERESTART_CALL : 0;
}
