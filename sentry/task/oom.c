#include "sentry/task/oom.h"

#include <malloc.h>
#include <string.h>

#include "abi/warden/client.h"
#include "abi/warden/oom.h"
#include "base/account.h"
#include "sentry/platform/lane.h"
#include "sentry/task/exit.h"
#include "sentry/task/lifecycle.h"

static bool any_adjusted;
static uint64_t kill_count, releases_owed;

static void tell(uint32_t step)
{
    warden_tell(REQUEST_OOM, 0, &step, sizeof step);
}

static void send_releases(struct work *work)
{
    malloc_trim(0); /* or the heap that a victim made the sentry use would cost another its life */
    for (; releases_owed; releases_owed--)
        tell(OOM_RELEASED);
}

/* The blocks of files are freed by work that has only been scheduled so far. This follows it. */
static void release_soon(void)
{
    static struct work work = {.run = send_releases};
    releases_owed++;
    list_remove(&work.link);
    loop_schedule(&work);
}

static uint64_t ask_for_spare_memory(void)
{
    uint32_t step = OOM_SPARE;
    uint64_t spare;
    struct warden_exchange exchange = {
        .request = &step, .request_len = sizeof step, .reply = &spare, .reply_size = sizeof spare};
    return warden_ask(REQUEST_OOM, &exchange) == sizeof spare ? spare : UINT64_MAX;
}

static void reclaim(const struct message_header *header, const void *payload, size_t len, int fd)
{
    mapped_files_reclaim();
    release_soon();
}

void oom_init(void)
{
    warden_on_event(EVENT_RECLAIM, reclaim);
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

void oom_on_killed(pid_t host_pid, struct host_process *host)
{
    const struct process *process = host ? mm_process(mm_of(host)) : NULL;
    struct oom_killed killed = {.step = OOM_KILLED, .host_pid = host_pid};
    if (process) {
        killed.pid = process->ids.pid;
        killed.first = process->is_first;
        memcpy(killed.name, process->name, sizeof killed.name);
    }
    struct warden_exchange exchange = {.request = &killed, .request_len = sizeof killed};
    bool for_memory = warden_ask(REQUEST_OOM, &exchange) == 0;

    kill_count += for_memory && process;
    if (host)
        mm_ended(host, SIGKILL, true);
    if (for_memory && killed.pid) {
        lifecycle_notify(oom_killed, killed.pid);
    }
    if (for_memory)
        release_soon();
}

uint64_t oom_kill_count(void)
{
    return kill_count;
}
