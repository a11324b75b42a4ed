#include "sentry/task/oom.h"

#include <malloc.h>
#include <stdlib.h>
#include <string.h>

#include "abi/warden/client.h"
#include "abi/warden/oom.h"
#include "base/account.h"
#include "sentry/platform/lane.h"
#include "sentry/task/exit.h"
#include "sentry/task/lifecycle.h"
#include "vfs/overlay/placement.h"

static bool any_adjusted;
static uint64_t releases_owed;
uint64_t oom_kill_count;

static void send_releases(struct work *work)
{
    malloc_trim(0); /* or the heap that a victim made the sentry use would cost another its life */
    for (; releases_owed; releases_owed--)
        warden_tell(REQUEST_OOM, 0, &(uint32_t){OOM_RELEASED}, sizeof(uint32_t));
}

/* The blocks of files are freed by work that has only been scheduled so far. This follows it. */
static void release_soon(void)
{
    static struct work work = {.run = send_releases};
    releases_owed++;
    list_remove(&work.link);
    loop_schedule(&work);
}

/*
 * This waits for the warden under the lock. The gauge is read in the middle of a change to a file,
 * or for a write in a journal, and neither can be begun again. An older reading would not do: it
 * could refuse a file the room that a process has just given back. See account_memory_fits for how
 * seldom.
 */
static uint64_t ask_for_spare_memory(void)
{
    uint32_t step = OOM_SPARE;
    uint64_t spare;
    struct warden_exchange exchange = {
        .request = &step, .request_len = sizeof step, .reply = &spare, .reply_size = sizeof spare};
    return warden_ask(REQUEST_OOM, &exchange) == sizeof spare ? spare : UINT64_MAX;
}

static int reclaim(struct call *call)
{
    int wait = mapped_files_reclaim() ?: mapped_files_check(placement_may_spill, NULL);

    if (wait)
        return wait;
    placement_spill_all();
    release_soon();
    return 0;
}

static void reclaim_asked(const struct message_header *header, const void *payload, size_t len,
                          int fd)
{
    static struct call reclaiming;

    call_run(&reclaiming, reclaim);
}

void oom_init(void)
{
    warden_on_event(EVENT_RECLAIM, reclaim_asked);
    account_set_memory_gauge(ask_for_spare_memory);
}

/* The zygote and its templates come after even the best protected guest. */
static void send_scores(struct work *work)
{
    static struct oom_scores message;
    pid_t own[LANE_PIDS_MAX];
    size_t count = lanes_list_pids(own);

    message.step = OOM_SCORES;
    for (size_t i = 0; i < count; i++)
        message.scores[i] = (struct oom_score){own[i], -2 * OOM_SCORE_MAX};
    list_for_each(process, &all_processes, struct process, link) {
        const struct mm *mm = process->mm;
        if (process->oom_score_adj && mm && mm->owner == process->ids.pid &&
            count < ARRAY_SIZE(message.scores))
            message.scores[count++] = (struct oom_score){mm->host.pid, process->oom_score_adj};
    }
    warden_tell(REQUEST_OOM, 0, &message,
                offsetof(struct oom_scores, scores) + count * sizeof *message.scores);
}

void oom_on_new_process(void)
{
    static struct work work = {.run = send_scores};
    if (any_adjusted)
        loop_schedule(&work);
}

void oom_on_adjustment(void)
{
    any_adjusted = true;
    oom_on_new_process();
}

/* A question about why a host process was killed. It is not charged, since memory may be full. */
struct inquest {
    struct warden_query query;
    struct process *process; /* or NULL. Nobody hears of its end before the answer has come */
};

static void cause_told(struct warden_query *query, long result, const void *reply, int fd)
{
    struct inquest *inquest = container_of(query, struct inquest, query);
    struct process *process = inquest->process;

    free(inquest);
    if (process && result == 0) {
        oom_kill_count++;
        lifecycle_notify(oom_killed, process->ids.pid);
    }
    if (process)
        process_become_zombie(process);
    if (result == 0)
        release_soon();
}

void oom_on_killed(pid_t host_pid, struct host_process *host)
{
    struct process *process = host ? mm_process(mm_of(host)) : NULL;
    struct oom_killed killed = {.step = OOM_KILLED, .host_pid = host_pid};
    struct inquest *inquest = malloc(sizeof *inquest);

    if (process) {
        killed.pid = process->ids.pid;
        killed.first = process->is_first;
        memcpy(killed.name, process->name, sizeof killed.name);
        process->awaits_cause = inquest;
    }
    if (inquest) {
        *inquest = (struct inquest){{.answered = cause_told}, process};
        warden_query_send(&inquest->query, REQUEST_OOM, &killed, sizeof killed, -1);
    }
    if (host)
        mm_ended(host, SIGKILL, true);
}
