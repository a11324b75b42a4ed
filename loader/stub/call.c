/* The stub's side of a call to the sentry. abi/guest/mailbox.h describes the protocol. */
#include <linux/futex.h>

#include "loader/stub/stub.h"

/* Each page of a buffer must be probed, and a call often fills only the start of a large one. */
#define OUT_WINDOW_MAX (2 * PAGE_BYTES)
#define STRING_MAX     PAGE_BYTES

#define POLL_PATIENCE_TICKS 150000

void exit_process(void)
{
    for (;;)
        HOST(exit_group, 0);
}

/* Proves now that the copy back will not fault, since by then the call has had its effect. */
static bool probe_writable(uint64_t address, size_t len)
{
    for (uint64_t at = address; at - address < len; at = page_down(at) + PAGE_BYTES) {
        if (!guest_probe_write((void *)at))
            return false;
    }
    return true;
}

/* Mirrors what the hint describes in `room` bytes at `copy`. Returns their number: 0 for none. */
static size_t mirror(struct window_hint hint, const uint64_t args[6], char *copy, size_t room)
{
    uint64_t address = args[hint.arg];
    size_t len = hint.size;
    if (!len)
        return guest_copy_string(copy, (char *)address, MIN(room, STRING_MAX), &len) ? len : 0;
    if (hint.counted)
        len *= (uint32_t)args[hint.arg + 1];
    if (!hint.in)
        len = MIN(len, OUT_WINDOW_MAX);
    if (len > room || (hint.out && !probe_writable(address, len)) ||
        (hint.in && !guest_copy(copy, (void *)address, len)))
        return 0;
    return len;
}

static unsigned open_windows(struct mailbox *mailbox, uint32_t nr, const uint64_t args[6])
{
    unsigned count = 0;
    uint32_t used = 0;
    for (unsigned i = 0; nr < SYSCALL_LIMIT && i < WINDOW_MAX; i++) {
        struct window_hint hint = SHARED_GLOBALS->hints[nr][i];
        if (!hint.in && !hint.out)
            break;
        if (args[hint.arg] < PAGE_BYTES)
            continue;
        size_t len = mirror(hint, args, mailbox->bounce + used, BOUNCE_BYTES - used);
        uint32_t offset = used;
        if (!len && i == 0 && mailbox->large_bounce && hint.counted && !hint.out) {
            len = mirror(hint, args, mailbox->large_bounce, LARGE_BOUNCE_BYTES);
            offset = BOUNCE_BYTES;
        }
        if (!len)
            continue;
        mailbox->windows[count++] = (struct window){.address = args[hint.arg],
                                                    .len = len,
                                                    .offset = offset,
                                                    .readable = hint.in,
                                                    .writable = hint.out};
        if (offset == used)
            used = align_up(used + len, 64);
    }
    return mailbox->window_count = count;
}

static bool close_windows(struct mailbox *mailbox, unsigned count)
{
    for (const struct window *w = mailbox->windows; w < mailbox->windows + count; w++) {
        if (w->dirty_end > w->dirty_start &&
            !guest_copy((char *)w->address + w->dirty_start,
                        mailbox->bounce + w->offset + w->dirty_start,
                        w->dirty_end - w->dirty_start))
            return false;
    }
    return true;
}

static void try_the_poller(struct mailbox *mailbox, uint32_t sequence)
{
    uint32_t *slot = &SHARED_GLOBALS->poll_slot;
    uint32_t host_tid = mailbox->host_tid;
    if (LOAD_SHARED(*slot) != POLL_SLOT_OPEN ||
        LOAD_SHARED(SHARED_GLOBALS->poller_core) == current_core() ||
        !REPLACE_SHARED(*slot, POLL_SLOT_OPEN, host_tid))
        return;
    uint64_t start = cpu_ticks();
    while (LOAD_SHARED(mailbox->done) != sequence && LOAD_SHARED(*slot) == host_tid &&
           cpu_ticks() - start < POLL_PATIENCE_TICKS)
        cpu_relax();
}

static void await_reply(struct mailbox *mailbox, uint32_t sequence, const uint64_t a[6])
{
    for (uint32_t done; (done = LOAD_SHARED(mailbox->done)) != sequence;) {
        mailbox->core = current_core();
        long reply = HOST(getppid, a[0], a[1], a[2], a[3], a[4], a[5]);
        if (reply < 0 && reply != -EINTR && LOAD_SHARED(mailbox->done) != sequence)
            exit_process();
        if (reply == CARRIER_REMAP && map_as_ordered(&mailbox->remap) < 0)
            exit_process();
        while (reply == CARRIER_WAIT && LOAD_SHARED(mailbox->done) == done)
            HOST(futex, &mailbox->done, FUTEX_WAIT, done);
    }
}

long call_sentry(struct thread *thread, uint32_t nr, const uint64_t args[6])
{
    struct mailbox *mailbox = thread->mailbox;
    unsigned windows = open_windows(mailbox, nr, args);
    thread->called_at = cpu_ticks();
    mailbox->nr = nr;
    mailbox->sp = thread->regs.REG_SP;
    STORE_SHARED(mailbox->awaiting, 1);
    for (size_t i = 0; i < ARRAY_SIZE(mailbox->args); i++)
        mailbox->args[i] = args[i];
    uint32_t sequence = mailbox->sequence + 1;
    STORE_SHARED(mailbox->sequence, sequence);
    try_the_poller(mailbox, sequence);
    await_reply(mailbox, sequence, args);
    STORE_SHARED(mailbox->awaiting, 0);

    long result = close_windows(mailbox, windows) ? mailbox->result : -EFAULT;
    return mailbox->order_count ? follow_orders(thread, result) : result;
}

struct mailbox *say_hello(struct mailbox *given)
{
    long reply;
    do
        reply = HOST(getppid, given, HELLO_MAGIC, current_core());
    while (reply == -EINTR);
    return reply > 0 ? (struct mailbox *)reply : NULL;
}
