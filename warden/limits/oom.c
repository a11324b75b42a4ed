/*
 * The out-of-memory killer. It works in rounds, with the guests frozen and the sentry running: it
 * kills the guest that Linux would, waits for the sentry to free what it held for that one, and
 * measures again. The host's own killer acts only if a cgroup fills up first, and prefers any guest
 * to the sentry.
 *
 * The sentry's word decides only the order of the victims, their names, and when a round may end
 * early. Sizes come from the host. Every round kills, and later rounds kill ever more, so a sentry
 * that lies or stays silent soon has no guest left, and the run ends.
 */
#include "warden/limits/oom.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "abi/warden/oom.h"
#include "base/host/message.h"
#include "warden/confine/cgroup.h"
#include "warden/limits/usage.h"
#include "warden/services/plan.h"

#define SINGLE_ROUNDS  8   /* kill one guest each; after those, the number doubles */
#define SILENCE_ROUNDS 4   /* what a round counts as if the sentry does not end it */
#define ROUND_WATCHES  500 /* counted, so that a stop of the warden does not use them up */
#define WATCH_PERIOD   (2 * MILLISECOND)
#define VICTIMS_MAX    8192 /* that are remembered until the sentry reports them */

#define NOTICE_BURST 10
#define NOTICE_REST  SECOND

/* What files leave free: enough to run `rm`, and to hand the changes over. */
#define RESERVE_MIN (4 * MIB)
#define RESERVE_MAX (64 * MIB)

static struct {
    void (*done)(bool within_limit);
    unsigned round, watches_left;
    size_t unreleased;   /* of this round's victims */
    uint64_t sentry_max; /* more than a sentry that keeps to its own count can come to hold */
    struct timer timer;
} reclaim;

static struct oom_scores adjusted;
static size_t adjusted_count;
static pid_t victims[VICTIMS_MAX]; /* by the sentry's ids */
static size_t victim_count;
static uint64_t host_kills_claimed;
struct oom_toll oom_toll;

/* ---- Choosing and killing. ---- */

struct candidate {
    pid_t pid, inner_pid;
    int64_t badness;
};

static int worst_first(const void *a, const void *b)
{
    const struct candidate *left = a, *right = b;
    return (left->badness < right->badness) - (left->badness > right->badness);
}

/* As on Linux, each point of oom_score_adj weighs a thousandth of the limit. */
static void add_candidate(void *candidates, pid_t pid, uint64_t size)
{
    struct candidate new = {pid, guests_inner_id(pid), (int64_t)size};
    const struct oom_score *score =
        bsearch(&new.inner_pid, adjusted.scores, adjusted_count, sizeof *score, compare_pids);

    if (score)
        new.badness += score->adjustment *(int64_t)(plan.limits.memory / OOM_SCORE_MAX);
    text_append(candidates, &new, sizeof new);
}

/* Returns how many there were to kill. */
static size_t kill_worst(struct pids guests, size_t wanted)
{
    AUTO_TEXT struct text found = {0};

    qsort(adjusted.scores, adjusted_count, sizeof *adjusted.scores, compare_pids);
    usage_each_size(guests, add_candidate, &found);

    struct candidate *candidates = (void *)found.data;
    size_t count = found.len / sizeof *candidates;
    if (count)
        qsort(candidates, count, sizeof *candidates, worst_first);
    count = MIN(count, wanted);
    for (size_t i = 0; i < count; i++) {
        victims[victim_count++ % VICTIMS_MAX] = candidates[i].inner_pid;
        guests_kill(candidates[i].pid);
    }
    return count;
}

void oom_cancel(void)
{
    timer_cancel(&reclaim.timer);
    guests_thaw(FREEZE_RECLAIMING);
}

static void end_reclaim(bool within_limit)
{
    if (!within_limit)
        guests_freeze(FREEZE_ENDING);
    oom_cancel();
    reclaim.done(within_limit);
}

static void start_round(void)
{
    struct pids guests;
    bool listed = guests_list(&guests) == 0;

    if (listed && usage_memory(guests, EXACT) <= plan.limits.memory) {
        end_reclaim(true);
        return;
    }
    unsigned doublings = ++reclaim.round > SINGLE_ROUNDS ? reclaim.round - SINGLE_ROUNDS : 0;
    reclaim.unreleased = listed ? kill_worst(guests, (size_t)1 << MIN(doublings, 32)) : 0;
    reclaim.watches_left = ROUND_WATCHES;
    if (reclaim.unreleased)
        timer_arm(&reclaim.timer, time_now() + WATCH_PERIOD);
    else
        end_reclaim(false);
}

static void watch_round(struct timer *timer)
{
    if (usage_sentry_memory() > reclaim.sentry_max) {
        end_reclaim(false);
    } else if (reclaim.unreleased && --reclaim.watches_left) {
        timer_arm(timer, time_now() + WATCH_PERIOD);
    } else {
        reclaim.round += reclaim.unreleased ? SILENCE_ROUNDS - 1 : 0;
        start_round();
    }
}

void oom_reclaim(void (*done)(bool within_limit))
{
    reclaim.done = done;
    reclaim.round = 0;
    reclaim.sentry_max = usage_sentry_memory() + plan.limits.memory;
    reclaim.timer.fire = watch_round;
    guests_freeze(FREEZE_RECLAIMING);

    /* The sentry does not see munmap, so it may hold shared memory that nobody has any more. */
    reclaim.unreleased = link_event(EVENT_RECLAIM, 0, 0, NULL, 0, -1) == 0;
    reclaim.watches_left = ROUND_WATCHES;
    timer_arm(&reclaim.timer, time_now() + WATCH_PERIOD);
}

/* ---- What became of the victims. ---- */

bool oom_kill_unclaimed(void)
{
    return cgroup_kill_count() > host_kills_claimed;
}

static bool claim_kill(const struct oom_killed *killed)
{
    for (size_t i = 0; killed->host_pid > 0 && i < MIN(victim_count, VICTIMS_MAX); i++) {
        if (victims[i] == killed->host_pid) {
            victims[i] = 0;
            return true;
        }
    }
    bool by_host = killed->pid && oom_kill_unclaimed();
    host_kills_claimed += by_host;
    return by_host;
}

static void announce(const struct oom_killed *killed)
{
    static nanos paid_until;
    nanos now = time_now();

    if (paid_until > now + (NOTICE_BURST - 1) * NOTICE_REST)
        return;
    paid_until = MAX(paid_until, now) + NOTICE_REST;
    notice("out of memory (--memory %s): killed process %d (%.*s)", show_size(plan.limits.memory),
           killed->pid, (int)sizeof killed->name, killed->name);
}

void serve_oom_killed(struct request *request)
{
    const struct oom_killed *killed = request->payload;

    if (!claim_kill(killed))
        return link_answer(request, -ESRCH);
    oom_toll.kills += killed->pid != 0;
    if (killed->first)
        oom_toll.ended_run = true;
    else if (killed->pid)
        announce(killed);
    link_answer(request, 0);
}

/* ---- The sentry's other messages. ---- */

void serve_oom_scores(struct request *request)
{
    memcpy(&adjusted, request->payload, request->len);
    adjusted_count = (request->len - offsetof(struct oom_scores, scores)) / sizeof *adjusted.scores;
    for (struct oom_score *at = adjusted.scores; at < adjusted.scores + adjusted_count; at++)
        at->adjustment = MIN(MAX(at->adjustment, -2 * OOM_SCORE_MAX), OOM_SCORE_MAX);
}

void serve_oom_spare(struct request *request)
{
    uint64_t limit = plan.limits.memory;
    uint64_t usable = limit - MIN(MIN(MAX(limit / 16, RESERVE_MIN), RESERVE_MAX), limit / 4);
    uint64_t used = plan.limits.host_keeps_memory ? cgroup_memory_used() : 0;
    struct pids guests;

    if (!used && guests_list(&guests) == 0) {
        used = usage_memory(guests, BOUND);
        if (used > usable - limit / 16)
            used = usage_memory(guests, EXACT);
    }
    link_reply(request, 0, &(uint64_t){usable - MIN(used, usable)}, sizeof(uint64_t), -1);
}

void serve_oom_released(struct request *request)
{
    reclaim.unreleased -= reclaim.unreleased > 0;
}
