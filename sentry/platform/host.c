#include "sentry/platform/host.h"

#include <errno.h>
#include <signal.h>
#include <string.h>

#include "abi/warden/client.h"
#include "base/account.h"
#include "base/heap.h"
#include "sentry/platform/lane.h"
#include "vfs/io/arena.h"

#define RESTING_MAX 32

/* Host threads that may exist beyond the guest's limit: blanks, and those resting or exiting. */
#define SPARE_THREADS 128

/* How long a process has to obey an order to exit. Only a hostile or starved one takes so long. */
#define EXIT_GRACE (100 * MILLISECOND)

static struct hash_table processes, threads;
struct list host_processes;
static struct list exiting;
static size_t thread_count, stray_count, resting_count;

static void grace_expired(struct thawed_timer *grace)
{
    struct host_process *process = container_of(grace, struct host_process, grace);
    if (process->pid)
        warden_tell(REQUEST_KILL, 0, &process->pid, sizeof process->pid);
    else
        thawed_timer_start(&process->grace, EXIT_GRACE);
}

void host_process_init(struct host_process *process, struct lane *lane)
{
    process->lane = lane;
    process->grace.expired = grace_expired;
    list_append(&host_processes, &process->link);
}

void host_process_release(struct host_process *process)
{
    list_for_each(host, &process->threads, struct host_thread, link)
        host_thread_free(host);
    if (process->pid)
        hash_remove(&processes, &process->by_pid);
    list_remove(&process->link);
    thawed_timer_cancel(&process->grace);
    heap_free(process->stacks);
}

struct host_process *host_process_find(pid_t host_pid)
{
    return hash_find_number(&processes, host_pid, struct host_process, by_pid);
}

struct host_thread *host_thread_find(pid_t host_tid)
{
    return hash_find_number(&threads, host_tid, struct host_thread, by_tid);
}

/* Marks `stack`, or the lowest free one, as used, and returns it. */
static long claim_stack(struct host_process *process, long stack)
{
    if (stack < 0) {
        size_t word = 0;
        while (word < process->stack_words && process->stacks[word] == UINT64_MAX)
            word++;
        stack = (long)word * 64 +
                (word < process->stack_words ? __builtin_ctzl(~process->stacks[word]) : 0);
    }
    if (stack >= STUB_STACK_MAX)
        return -EAGAIN;
    size_t words = stack / 64 + 1;
    if (words > process->stack_words) {
        uint64_t *stacks = heap_resize(process->stacks, words * sizeof *stacks);
        if (!stacks)
            return -ENOMEM;
        memset(stacks + process->stack_words, 0, (words - process->stack_words) * sizeof *stacks);
        process->stacks = stacks;
        process->stack_words = words;
    }
    process->stacks[stack / 64] |= (uint64_t)1 << (stack % 64);
    return stack;
}

static bool is_gone(const struct host_thread *host)
{
    return tgkill(host->process->pid, host->tid, 0) < 0 && errno == ESRCH;
}

static bool at_thread_limit(void)
{
    size_t count = thread_count + stray_count;
    return count > SPARE_THREADS && count - SPARE_THREADS >= account_limit(ACCOUNT_THREADS);
}

void host_count_stray(void)
{
    stray_count++;
}

/* The warden's count of the host's threads. No more are made while it is awaited. */
static struct {
    struct warden_query query;
    struct wait_queue done;
    bool killing;
    size_t own, strays; /* when it was asked for */
    nanos ended;
} recount;

/* With `killing`, the warden first kills each process that has not reported. */
static void start_recount(bool killing)
{
    AUTO_FREE pid_t *pids = heap_alloc_array(processes.count + LANE_PIDS_MAX, sizeof *pids);
    if (!pids)
        return;
    size_t count = recount.own = lanes_list_pids(pids);
    list_for_each(process, &host_processes, struct host_process, link) {
        if (process->pid)
            pids[count++] = process->pid;
        list_for_each(host, &process->threads, struct host_thread, link)
            host->counted = host->listed;
    }
    size_t len = killing ? count * sizeof *pids : 0;
    recount.killing = killing;
    recount.strays = stray_count;
    if (len <= MESSAGE_PAYLOAD_MAX)
        warden_query_send(&recount.query, REQUEST_RECOUNT, pids, len, -1);
}

/* A thread can exit without a word, so a record counts only if that was there before and after. */
static void recounted(struct warden_query *query, long result, const void *reply, int fd)
{
    size_t known = recount.own;

    list_for_each(process, &host_processes, struct host_process, link) {
        list_for_each(host, &process->threads, struct host_thread, link)
            known += host->counted && host->listed && !is_gone(host);
    }
    if (result == sizeof(uint32_t))
        stray_count += MAX(*(const uint32_t *)reply, known) - known - recount.strays;

    /* Most strays are only suspected, and killing would take children that are about to report. */
    if (recount.killing)
        clones_doubt();
    else if (at_thread_limit() && stray_count)
        start_recount(true);
    recount.ended = time_now();
    wait_wake(&recount.done, WAIT_ANY);
}

int host_check_room(void)
{
    nanos since = call_since();

    list_for_each(host, &exiting, struct host_thread, state_link) {
        if (is_gone(host))
            host_thread_free(host);
    }
    recount.query.answered = recounted;
    if (!recount.query.is_open && at_thread_limit() && stray_count && recount.ended < since)
        start_recount(false);
    if (!recount.query.is_open)
        return at_thread_limit() ? -EAGAIN : 0;
    return current_call ? call_wait_uninterruptible(&recount.done) : -EAGAIN;
}

int host_thread_new(struct host_process *process, long stack, struct host_thread **out)
{
    int error = host_check_room();
    if (error)
        return error;

    struct host_thread *host = heap_new(struct host_thread);
    struct mailbox *mailbox = arena_alloc(sizeof *mailbox);
    stack = host && mailbox ? claim_stack(process, stack) : -ENOMEM;
    if (stack < 0) {
        heap_free(host);
        arena_free(mailbox);
        return (int)stack;
    }
    memset(mailbox, 0, offsetof(struct mailbox, bounce));
    host->state = HOST_BUSY;
    host->process = process;
    host->mailbox = host->memory.mailbox = mailbox;
    host->stack = stack;
    list_append(&process->threads, &host->link);
    thread_count++;
    *out = host;
    return 0;
}

void host_thread_free(struct host_thread *host)
{
    if (host->granted) {
        host->granted->grantor = NULL;
        clones_doubt();
    }
    if (host->grantor)
        host->grantor->granted = NULL;
    if (host->state == HOST_RESTING)
        resting_count--;
    if (host->listed)
        hash_remove(&threads, &host->by_tid);
    host_unpark(host);
    call_end(&host->cloning);
    fd_cache_cancel(host);
    host->process->stacks[host->stack / 64] &= ~((uint64_t)1 << (host->stack % 64));
    list_remove(&host->link);
    list_remove(&host->state_link);
    arena_free(host->memory.large_bounce);
    arena_free(host->mailbox);
    heap_free(host);
    thread_count--;
}

void host_thread_started(struct host_thread *host, pid_t tid)
{
    /*
     * The host reuses a dead thread's id at once, before the sentry can know of the death. But a
     * live thread may also be speaking for a child that never will.
     */
    struct host_thread *dead = host_thread_find(tid);
    if (dead) {
        hash_remove(&threads, &dead->by_tid);
        dead->listed = false;
        host_count_stray();
    }

    struct host_process *process = host->process;
    if (!process->pid) {
        process->pid = tid;
        hash_insert(&processes, &process->by_pid, hash_number(tid));
    }
    host->mailbox->host_tid = host->tid = tid;
    host->memory.host_pid = process->pid;
    host->listed = true;
    hash_insert(&threads, &host->by_tid, hash_number(tid));
}

struct host_thread *host_thread_wake(struct host_process *process)
{
    struct host_thread *host = list_first(&process->resting, struct host_thread, state_link);
    if (host) {
        list_remove(&host->state_link);
        host->state = HOST_BUSY;
        resting_count--;
    }
    return host;
}

static void send_kick(const struct deferred *call)
{
    tgkill((pid_t)call->words[0], (pid_t)call->words[1], SIGURG);
}

void host_alert(struct host_thread *host)
{
    if (host->alerted)
        return;
    host->alerted = true;
    STORE_SHARED(host->mailbox->attention, 1);
    if (host->tid && host->wait == NOT_IN_CALL)
        loop_defer((struct deferred){send_kick, {host->process->pid, host->tid}});
}

void host_release(struct host_thread *host)
{
    if (host->wait == NOT_IN_CALL)
        host_alert(host);
    else
        host_dismiss(host);
}

void host_process_doom(struct host_process *process)
{
    struct host_thread *messenger = NULL;
    list_for_each(host, &process->threads, struct host_thread, link) {
        if (host->state == HOST_BUSY && (!messenger || host->wait != NOT_IN_CALL))
            messenger = host;
    }
    process->doomed = true;
    thawed_timer_start(&process->grace, messenger ? EXIT_GRACE : 0);
    if (messenger)
        host_release(messenger);
}

static void order_robust_release(struct host_thread *host, const struct host_thread *of)
{
    uint64_t head = LOAD_SHARED(of->mailbox->robust_list);
    if (of->holds_futexes)
        host_order(
            host,
            (struct order){.kind = ORDER_RELEASE_ROBUST, .address = head, .offset = of->last_task});
}

static void dismiss_process(struct host_thread *host)
{
    if (host->process->told) {
        host_park(host, false);
        return;
    }
    host->process->told = true;
    list_for_each(other, &host->process->threads, struct host_thread, link) {
        if (host->order_count < ORDER_MAX - 1)
            order_robust_release(host, other);
    }
    host_order(host, (struct order){.kind = ORDER_EXIT_PROCESS});
    host_reply(host, 0);
}

static void dismiss_thread(struct host_thread *host)
{
    struct host_process *process = host->process;
    order_robust_release(host, host);
    uint64_t clear_tid = LOAD_SHARED(host->mailbox->clear_tid);
    if (clear_tid)
        host_order(host, (struct order){.kind = ORDER_CLEAR_TID, .address = clear_tid});
    host->holds_futexes = false;

    /* The host lets nobody reach the memory of a process whose first thread has exited. */
    bool rests = resting_count < RESTING_MAX || host->tid == process->pid;
    host->state = rests ? HOST_RESTING : HOST_EXITING;
    resting_count += rests;
    list_remove(&host->state_link);
    list_prepend(rests ? &process->resting : &exiting, &host->state_link);
    host_order(host, (struct order){.kind = rests ? ORDER_REST : ORDER_EXIT_THREAD});
    host_reply(host, 0);
}

void host_dismiss(struct host_thread *host)
{
    host->alerted = false;
    STORE_SHARED(host->mailbox->attention, 0);
    if (host->process->doomed)
        dismiss_process(host);
    else if (host->state == HOST_BUSY)
        dismiss_thread(host);
    else
        host_reply(host, -ESRCH); /* it has had its orders, and ignored them */
}
