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

/* Only a lane's thread can send descriptors. The next summons finds them there. */
static int send_fds(struct host_thread *host)
{
    if (!fd_cache_send(host, host->halted_in))
        answer(host, -EINTR);
    return 0;
}

static int order_remap(struct host_thread *host, const struct vma *vma)
{
    struct backing backing;
    fd_bits pinned = host->pinned_fds;
    int fd = contents_backing(dentry_node(vma->file.dentry), &backing)
                 ?: fd_cache_get_reader(host, &backing);

    host->pinned_fds = pinned; /* the call that the thread is in, if any, is none the wiser */
    if (host->transfer)
        return send_fds(host);
    if (fd < 0 || mapped_files_add(&mm_of(host->process)->files, vma->file, &backing, NULL, true))
        return MIN(fd, 0);
    host->mailbox->remap = (struct order){.address = vma->start,
                                          .len = vma->end - vma->start,
                                          .offset = vma->offset,
                                          .prot = vma->prot,
                                          .flags = MAP_SHARED | MAP_FIXED,
                                          .fd = fd};
    answer(host, CARRIER_REMAP);
    return 0;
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
static int remap_next(struct host_thread *host)
{
    if (host->transfer)
        return send_fds(host);

    VMA_WALK(walk, mm_of(host->process), EVERY_ADDRESS);
    for (struct vma vma; vma_next(&walk, &vma);) {
        if (vma.file.dentry && vma.on_host && vma.shared &&
            dentry_node(vma.file.dentry)->contents.copied)
            return order_remap(host, &vma);
    }
    if (!walk.error)
        resume(mm_of(host->process));
    return walk.error;
}

/* The host's list is good for as long as every thread stays halted, and so is this call. */
static int advance(struct call *call)
{
    struct mm *mm = container_of(call, struct mm, remapping);
    struct host_thread *chosen = NULL;
    bool all_halted = true;

    list_for_each(host, &mm->host.threads, struct host_thread, link) {
        if (host->halted && !may_halt(host))
            answer(host, 0);
        if (host->halted)
            chosen = host;
        all_halted &= host->halted || !host->task;
    }
    return chosen && all_halted ? remap_next(chosen) : 0;
}

bool remap_intercept(struct host_thread *host, uint64_t notification)
{
    host->halted = may_halt(host);
    host->halted_in = notification;
    if (!host->halted)
        return false;
    call_run(&mm_of(host->process)->remapping, advance);
    return true;
}

static void summon_all(struct timer *timer)
{
    bool any = false;
    mm_for_each(mm) {
        if (!mm->host.halting)
            continue;
        call_run(&mm->remapping, advance);
        list_for_each(host, &mm->host.threads, struct host_thread, link) {
            if (mm->host.halting && host->task && !host->halted)
                host_summon(host);
        }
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
    if (!node->contents.copied && current_call && mapped_files_check(node_is, node))
        return -EWAIT_UNINTERRUPTIBLE;
    if (!node->contents.host_sharers)
        return 0;

    int error = regular_copy_ahead(dentry) ?: contents_backing(node, &backing);
    if (error)
        return error;
    mm_for_each(mm)
        mm->host.halting |= mapped_files_any(&mm->files, true, node_is, node);
    timer_arm(&summons, time_now());

    /* A writer outside the sandbox has no call to park, and the mappings follow within moments. */
    return current_call ? call_wait_uninterruptible(&remapped) : 0;
}
