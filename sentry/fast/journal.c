/*
 * Replaying journals. Each write goes through the handler of pwrite64, as a call of the thread that
 * wrote it down, so a forged entry can do only what that thread could by asking. An entry is copied
 * before it is checked; its bytes are only passed on.
 */
#include <sys/syscall.h>

#include "abi/warden/client.h"
#include "sentry/fast/fast_paths.h"
#include "sentry/task/exit.h"
#include "sentry/task/syscall_table.h"
#include "vfs/core/version.h"
#include "vfs/data/spill.h"
#include "vfs/io/arena.h"
#include "vfs/overlay/data_lease.h"

/* Where the handler is told that an entry's bytes are. It can reach no other memory. */
#define ENTRY_ADDRESS PAGE_BYTES

/* Threads are dealt into groups, so that one word can say where calls are pending. */
static struct list groups[64];

void journal_open(struct host_thread *host, uint32_t size)
{
    static unsigned dealt;
    struct journal *journal = &host->journal;
    if (!list_linked(&journal->link)) {
        unsigned group = dealt++ % ARRAY_SIZE(groups);
        list_append(&groups[group], &journal->link);
        host->mailbox->journal_group = (uint64_t)1 << group;
    }
    char *larger = size > journal->size ? arena_alloc(size) : NULL;
    if (larger) {
        arena_retire(journal->bytes); /* it is empty, since the thread is in a call */
        host->mailbox->journal = journal->bytes = larger;
        host->mailbox->journal_size = journal->size = size;
        journal_rewind(host);
    }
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
    bool had_credit = file->lease->has_credit;
    data_lease_set_credit(file, false);
    call_begin(&t->call);
    long result = syscall_invoke(t, SYS_pwrite64, args, &memory);
    task_end_call(t);
    time_backdate(0);
    if (had_credit && !data_lease_set_credit(file, true))
        inode_outdate(file_inode(file), ASPECT_TERMS);
    return result;
}

/* The process must not go on believing what it was told. */
static void break_promise(struct task *t)
{
    if (t->process->state < PROCESS_DYING)
        warden_notice("killed process %d: no room to finish its last writes (--memory, --spill)",
                      t->process->ids.pid);
    process_kill(t->process, SIGKILL);
}

/* A thread that is in a call had its writes replayed before that began. */
static void replay_entries(struct host_thread *host)
{
    struct journal *journal = &host->journal;
    while (journal->bytes && !host->task->in_call) {
        uint32_t end = LOAD_SHARED(host->mailbox->journal_used);
        if (end > journal->size || end < journal->replayed + sizeof(struct journal_entry))
            return;
        struct journal_entry *shared = (struct journal_entry *)(journal->bytes + journal->replayed);
        struct journal_entry entry = *shared;
        COMPILER_BARRIER();
        if (journal_entry_size(entry.len) > end - journal->replayed)
            return;
        journal->replayed += journal_entry_size(entry.len);

        long result = make_write(host->task, &entry, (char *)(shared + 1));
        shared->result = call_is_wait(result) ? 0 : (int32_t)result;
        if (SWAP_SHARED(shared->fate, ENTRY_MADE) == ENTRY_PROMISED && result != entry.len)
            break_promise(host->task);
    }
}

static void replay_writes(struct host_thread *host)
{
    spill_begin_gathering();
    replay_entries(host);
    if (!spill_end_gathering())
        break_promise(host->task);
}

static void replay(struct host_thread *host)
{
    struct fd_table *table = host->task->caller.fds;
    replay_writes(host);
    if (!table->shared || !SWAP_SHARED(host->mailbox->journal_has_closes, 0))
        return;
    for (int fd = 0; fd < MIN(table->size, LEASED_FDS); fd++) {
        if (LOAD_SHARED(table->shared->leases[fd]) == LEASE_CLOSED) {
            replay_writes(host); /* the thread is running, and may have written since */
            fd_close(table, fd);
        }
    }
}

/* Makes the calls that the thread has been told were made, though it may still be running. */
static void journal_close(struct host_thread *host)
{
    if (!list_linked(&host->journal.link))
        return;
    STORE_SHARED(host->mailbox->journal, NULL);
    SWAP_SHARED(host->mailbox->journal_group, 0);
    replay(host);
    list_remove(&host->journal.link);
    arena_retire(TAKE(host->journal.bytes));
    host->journal.size = 0;
}

void journals_replay(void)
{
    if (!versions_enabled() || !LOAD_SHARED(SHARED_GLOBALS->journals_pending))
        return;
    for (uint64_t marks = SWAP_SHARED(SHARED_GLOBALS->journals_pending, 0); marks;
         marks &= marks - 1) {
        list_for_each(host, &groups[__builtin_ctzl(marks)], struct host_thread, journal.link)
            replay(host);
    }
}

const struct lifecycle_ops journal_lifecycle = {.detach = journal_close};
