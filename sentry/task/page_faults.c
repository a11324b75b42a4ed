#include "sentry/task/page_faults.h"

#include <signal.h>
#include <string.h>

#include "abi/warden/client.h"
#include "base/account.h"
#include "sentry/mm/vma.h"
#include "sentry/task/exit.h"
#include "vfs/data/spill.h"
#include "vfs/overlay/memfd.h"
#include "vfs/overlay/node.h"

#define FAULTED_BYTES_PER_NANOSECOND 8 /* more than the host can clear */
#define INTERVAL_MIN                 (4 * MILLISECOND)
#define INTERVAL_MAX                 (60 * SECOND)

/* How long a count stands. The time that it took is no guide: the sentry may have been preempted.
 */
#define COUNT_LIFE_MIN      MILLISECOND
#define COUNT_LIFE_PER_FILE (MILLISECOND / 50)

#define REPRIEVES_MAX 4

/* About what a process can store between two looks, and while it is being killed. */
#define MEMORY_SLACK_MIN (32 * MIB)

static void look(struct timer *timer);

static struct timer next_look = {.fire = look};
static nanos count_expires;
static pid_t victim; /* the host's id of the last that was killed, until it is seen to be gone */

static void look_within(nanos interval)
{
    nanos due = time_now() + MIN(MAX(interval, INTERVAL_MIN), INTERVAL_MAX);
    if (!next_look.armed || due < next_look.deadline)
        timer_arm(&next_look, due);
}

/*
 * A file keeps its pages when the process that filled it is killed. If they took the sandbox past
 * its memory, no kill would help. So a file whose holes cannot all be filled is stopped well short.
 */
static uint64_t memory_room(const struct memfd *memfd)
{
    uint64_t limit = account_limit(ACCOUNT_MEMORY);
    uint64_t usable = limit - MIN(MAX(limit / 8, MEMORY_SLACK_MIN), limit / 2);
    if (memfd->spilled)
        return spill_room() ?: 1; /* the disk's bound stands in for memory's */
    if (memfd->quota->off_disk || memfd_holes(memfd) <= quota_memory_room())
        return UINT64_MAX;
    return usable - MIN(account_used(ACCOUNT_MEMORY), usable);
}

static bool has_overdrawn(const struct memfd *memfd)
{
    return memfd->faulted && (memfd_is_overdrawn(memfd) || !memory_room(memfd));
}

static bool any_overdrawn(void)
{
    list_for_each(memfd, &memfds_mapped, struct memfd, link) {
        if (has_overdrawn(memfd))
            return true;
    }
    return false;
}

static void count(void)
{
    nanos life = 0;
    uint64_t holes = 0, room = UINT64_MAX;
    list_for_each(memfd, &memfds_mapped, struct memfd, link) {
        life += COUNT_LIFE_PER_FILE;
        memfd_count_faults(memfd);
        if (!memfd->quota->off_disk && memfd_holes(memfd)) {
            holes = MAX(holes + memfd_holes(memfd), holes);
            room = MIN(room, MIN(quota_disk_room(memfd->quota), memory_room(memfd)));
        }
    }
    life = MAX(life, COUNT_LIFE_MIN);
    count_expires = time_now() + life;
    if (any_overdrawn())
        look_within(0);
    else if (holes > room)
        look_within(MAX((nanos)(room / FAULTED_BYTES_PER_NANOSECOND), life));
}

static void catch_up(void)
{
    if (!list_empty(&memfds_mapped) && time_now() >= count_expires)
        count();
}

/* In KiB; -1 if the file is not mapped there. */
static long resident_part(const struct mm *mm, const struct node *node)
{
    long total = -1;
    VMA_WALK(walk, mm, EVERY_ADDRESS, .detailed = true);
    for (struct vma vma; vma_next(&walk, &vma);) {
        if (vma.file.dentry && dentry_node(vma.file.dentry) == node)
            total = MAX(total, 0) + (long)vma_kib(&vma, "\nRss:");
    }
    return walk.error ? 0 : total;
}

/* Takes the process that has most of the file in reach to be the one that faulted. */
static void kill_heaviest_mapper(const struct node *node)
{
    struct process *heaviest = NULL;
    long most = -1;
    mm_for_each(mm) {
        struct process *process = mm_process(mm);
        if (!process || mm->born > call_since() || process->state >= PROCESS_DYING ||
            !mapped_files_any(&mm->files, false, node_is, node))
            continue;
        long part = resident_part(mm, node);
        if (part > most) {
            most = part;
            heaviest = process;
        }
    }
    /* One that has touched none of it is spared at first: the culprit may just have exited. */
    static unsigned reprieves;
    if (!heaviest || call_check_answers() || (!most && ++reprieves % REPRIEVES_MAX))
        return;
    victim = heaviest->mm->host.pid;
    warden_notice(
        "killed process %d: no room for what it stored in a mapped file (--disk, --memory)",
        heaviest->ids.pid);
    process_kill(heaviest, SIGBUS);
}

static int enforce(struct call *call)
{
    if (call->questions) /* each attempt reads every answer that it has */
        return -EWAIT_UNINTERRUPTIBLE;
    count();
    if (any_overdrawn() && mapped_files_reclaim())
        return -EWAIT_UNINTERRUPTIBLE;
    list_for_each(memfd, &memfds_mapped, struct memfd, link) {
        if (has_overdrawn(memfd) && !victim)
            kill_heaviest_mapper(memfd->owner);
        if (call_check_answers())
            return -EWAIT_UNINTERRUPTIBLE;
        memfd->faulted = false;
    }
    /* What it stores as it dies is nobody else's fault. */
    if (victim && host_process_find(victim))
        look_within(0);
    else
        victim = 0;
    return 0;
}

static void look(struct timer *timer)
{
    static struct call enforcing;

    call_run(&enforcing, enforce);
}

/*
 * This waits for the warden under the lock. A quota is charged in the middle of a change to a file,
 * or for a write in a journal, and neither can be begun again. It asks only when a charge is about
 * to be refused, and a deleted file may still be mapped.
 */
static void reclaim_at_once(void)
{
    struct call *call = TAKE(current_call);

    mapped_files_reclaim();
    current_call = call;
}

/* Likewise: a file that has outgrown memory cannot leave it while it is mapped. */
static void recheck_at_once(const struct node *node)
{
    struct call *call = TAKE(current_call);

    (void)!mapped_files_check(node_is, node);
    current_call = call;
}

static void holes_exposed(void)
{
    look_within(0);
}

void page_faults_init(void)
{
    quota_hooks = (struct quota_hooks){.catch_up = catch_up,
                                       .reclaim = reclaim_at_once,
                                       .exposed = holes_exposed,
                                       .recheck = recheck_at_once};
}
