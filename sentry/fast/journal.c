/*
 * Replaying journals. Each write goes through the handler of pwrite64, as a call of the thread that
 * wrote it down, so a forged entry can do only what that thread could by asking. An entry is copied
 * before it is checked; its bytes are only passed on.
 */
#include "sentry/fast/journal.h"

#include <sys/syscall.h>

#include "abi/warden/client.h"
#include "sentry/task/exit.h"
#include "sentry/task/lifecycle.h"
#include "sentry/task/syscall_table.h"
#include "vfs/core/version.h"
#include "vfs/io/arena.h"
#include "vfs/overlay/data_lease.h"

/* Where the handler is told that an entry's bytes are. It can reach no other memory. */
#define ENTRY_ADDRESS PAGE_BYTES

/* Threads are dealt into groups, so that one word can say where writes are pending. */
static struct list groups[64];

void journal_open(struct host_thread *host)
{
    static unsigned dealt;
    struct journal *journal = &host->journal;
    if (!journal->bytes && (journal->bytes = arena_alloc(JOURNAL_BYTES))) {
        unsigned group = dealt++ % ARRAY_SIZE(groups);
        list_append(&groups[group], &journal->link);
        journal_rewind(host);
        host->mailbox->journal_group = (uint64_t)1 << group;
    }
    host->mailbox->journal = journal->bytes;
}

void journal_rewind(struct host_thread *host)
{
    if (!host->journal.bytes)
        return;
    host->journal.replayed = host->mailbox->journal_used = 0;
    host->journal.since = moment_now();
}

static long make_write(struct task *t, const struct journal_entry *entry, char *bytes)
{
    struct file *file = fd_lookup(t->caller.fds, (int)entry->fd);
    if (!file || !file->lease || !S_ISREG(file_inode(file)->mode))
        return -EBADF;
    struct guest_memory memory = {.bounce = bytes, .window_count = 1};
    memory.windows[0] = (struct window){ENTRY_ADDRESS, entry->len, .readable = true};
    const union arg args[6] = {
        {.ul = entry->fd}, {.ul = ENTRY_ADDRESS}, {.ul = entry->len}, {.l = entry->offset}};

    /* The file gets the time at which the guest wrote, unless that would move its times back. */
    nanos written = time_at_ticks(t->host->journal.since, entry->ticks);
    time_backdate(MIN(MAX(written, timespec_to_nanos(file_inode(file)->ctime)), time_real()));
    bool had_credit = data_lease_refund(file);
    call_begin(&t->call);
    long result = syscall_invoke(t, SYS_pwrite64, args, &memory);
    task_end_call(t);
    time_backdate(0);
    if (had_credit)
        data_lease_recharge(file);
    return result;
}

/* The process must not go on believing what it was told. */
static void break_promise(struct task *t)
{
    if (t->process->state < PROCESS_DYING)
        warden_notice("killed process %d: no memory to finish its last writes (--memory)",
                      t->process->ids.pid);
    process_kill(t->process, SIGKILL);
}

/* False if there is no whole entry left. */
static bool replay_next(struct host_thread *host)
{
    struct journal *journal = &host->journal;
    uint32_t end = LOAD_SHARED(host->mailbox->journal_used);
    if (end > JOURNAL_BYTES || end < journal->replayed + sizeof(struct journal_entry))
        return false;
    struct journal_entry *shared = (struct journal_entry *)(journal->bytes + journal->replayed);
    struct journal_entry entry = *shared;
    COMPILER_BARRIER();
    if (journal_entry_size(entry.len) > end - journal->replayed)
        return false;
    journal->replayed += journal_entry_size(entry.len);

    long result = make_write(host->task, &entry, (char *)(shared + 1));
    shared->result = call_is_wait(result) ? 0 : (int32_t)result;
    if (SWAP_SHARED(shared->fate, ENTRY_MADE) == ENTRY_PROMISED && result != entry.len)
        break_promise(host->task);
    return true;
}

/* A thread that is in a call had its journal replayed before that began. */
static void replay(struct host_thread *host)
{
    while (!host->task->in_call && replay_next(host))
        continue;
}

void journal_close(struct host_thread *host)
{
    if (!host->journal.bytes)
        return;
    STORE_SHARED(host->mailbox->journal, NULL);
    FULL_FENCE();
    replay(host);
    list_remove(&host->journal.link);
    arena_retire(TAKE(host->journal.bytes));
}

static uint64_t take_marks(uint64_t *marks)
{
    return LOAD_SHARED(*marks) ? SWAP_SHARED(*marks, 0) : 0;
}

static void replay_writes(void)
{
    for (uint64_t marks = take_marks(&SHARED_GLOBALS->writes_pending); marks; marks &= marks - 1) {
        list_for_each(host, &groups[__builtin_ctzl(marks)], struct host_thread, journal.link)
            replay(host);
    }
}

void journals_replay(void)
{
    if (!versions_enabled())
        return;
    replay_writes();
    leases_close_pending(take_marks(&SHARED_GLOBALS->closes_pending), replay_writes);
}

const struct lifecycle_ops journal_lifecycle = {.detach = journal_close};
