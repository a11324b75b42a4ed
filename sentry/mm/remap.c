#include "sentry/mm/remap.h"

#include <errno.h>
#include <sys/mman.h>

#include "base/call.h"
#include "sentry/mm/vma.h"
#include "sentry/platform/lane.h"
#include "vfs/overlay/contents.h"
#include "vfs/overlay/regular.h"

/* A thread can slip away, by a reply that overtakes the summons; and a stale process can fork. */
#define SUMMONS_INTERVAL (2 * MILLISECOND)

static struct wait_queue remapped;

static void answer(struct host_thread *host, long reply)
{
    lane_answer(host->process->lane, host->halted_in, reply);
    host->halted = false;
}

/* Orders come first, since they may be to map the host's file or to start a thread. */
static bool may_halt(const struct host_thread *host)
{
    bool has_orders = host->wait == NOT_IN_CALL &&
                      LOAD_SHARED(host->mailbox->sequence) == host->sequence &&
                      LOAD_SHARED(host->mailbox->order_count);
    return host->task && !host->process->doomed && !has_orders && !host->reply_held;
}

static void order_remap(struct host_thread *host, const struct vma *vma)
{
    struct backing backing;
    fd_bits pinned = host->pinned_fds;
    int fd = contents_backing(dentry_node(vma->file.dentry), &backing)
                 ?: fd_cache_get_reader(host, &backing);
    host->pinned_fds = pinned; /* the call that the thread is in, if any, is none the wiser */
    if (host->transfer) {
        /* The next summons finds the descriptor there. */
        if (!fd_cache_send(host, host->halted_in))
            answer(host, -EINTR);
        return;
    }
    if (fd < 0 || mapped_files_add(&mm_of(host->process)->files, vma->file, &backing, NULL, true))
        return;
    host->mailbox->remap = (struct order){.address = vma->start,
                                          .len = vma->end - vma->start,
                                          .offset = vma->offset,
                                          .prot = vma->prot,
                                          .flags = MAP_SHARED | MAP_FIXED,
                                          .fd = fd};
    answer(host, CARRIER_REMAP);
}

static void resume(struct mm *mm)
{
    mm->host.halting = false;
    mapped_files_unshare(&mm->files);
    list_for_each(host, &mm->host.threads, struct host_thread, link) {
        if (host->halted)
            answer(host, 0);
    }
    wait_wake(&remapped, WAIT_ANY);
}

/* With every thread halted. What fails here is tried again at the next summons. */
static void remap_next(struct host_thread *host)
{
    VMA_WALK(walk, mm_of(host->process), EVERY_ADDRESS);
    for (struct vma vma; vma_next(&walk, &vma);) {
        if (vma.file.dentry && vma.on_host && vma.shared &&
            dentry_node(vma.file.dentry)->contents.copied) {
            order_remap(host, &vma);
            return;
        }
    }
    if (!walk.error)
        resume(mm_of(host->process));
}

static void advance(struct mm *mm, bool summoning)
{
    struct host_thread *chosen = NULL;
    bool all_halted = true;
    list_for_each(host, &mm->host.threads, struct host_thread, link) {
        if (host->halted && !may_halt(host))
            answer(host, 0);
        if (host->halted)
            chosen = host;
        else if (host->task && summoning)
            host_summon(host);
        all_halted &= host->halted || !host->task;
    }
    if (chosen && all_halted)
        remap_next(chosen);
}

bool remap_intercept(struct host_thread *host, uint64_t notification)
{
    host->halted = may_halt(host);
    host->halted_in = notification;
    if (!host->halted)
        return false;
    advance(mm_of(host->process), false);
    return true;
}

static void summon_all(struct timer *timer)
{
    bool any = false;
    mm_for_each(mm)
    {
        if (mm->host.halting)
            advance(mm, true);
        any |= mm->host.halting;
    }
    if (any)
        timer_arm(timer, time_now() + SUMMONS_INTERVAL);
    else
        wait_wake(&remapped, WAIT_ANY); /* a space may have ended instead */
}

static struct timer summons = {.fire = summon_all};

int remap_to_copy(struct dentry *dentry)
{
    struct node *node = dentry_node(dentry);
    struct backing backing;
    if (!node->contents.copied)
        mapped_files_check(node_is, node);
    if (!node->contents.host_sharers)
        return 0;

    int error = regular_copy_ahead(dentry) ?: contents_backing(node, &backing);
    if (error)
        return error;
    mm_for_each(mm) mm->host.halting |= mapped_files_any(&mm->files, true, node_is, node);
    timer_arm(&summons, time_now());

    /* A writer outside the sandbox has no call to park, and the mappings follow within moments. */
    error = current_call ? call_wait(&remapped, WAIT_ANY) : 0;
    return error == -EWAIT ? -EWAIT_UNINTERRUPTIBLE : error;
}
