#include "sentry/time/busy_thread.h"

/* Each thread's time costs a round trip to the warden, so surveys are small and not too frequent.
 */
#define SURVEYED_MAX 16
#define SURVEY_REST  (2 * MILLISECOND)

/* Credits the thread with the time that it has used since it was last looked at. */
static nanos credit(struct task *t)
{
    nanos used = MAX(task_cpu_time(t) - t->cpu_surveyed, 0);
    t->cpu_surveyed += used;
    used = MIN(used, SECOND / 10); /* the first look sees its whole life */
    t->cpu_credit += used;
    return used;
}

pid_t busy_thread_choose(struct busy_thread *busy, const struct process *process)
{
    if (process->task_count < 2 || time_now() - busy->chosen_at < SURVEY_REST)
        return busy->tid;

    size_t count = process->task_count, index = 0;
    size_t first = busy->next % count;
    struct task *richest = NULL;
    nanos total = 0;
    list_for_each(t, &process->tasks, struct task, link) {
        bool surveyed = (index++ + count - first) % count < SURVEYED_MAX;
        nanos used = surveyed && !t->in_call ? credit(t) : 0;
        total += used;
        if (used && (!richest || t->cpu_credit > richest->cpu_credit))
            richest = t;
    }
    if (richest) {
        richest->cpu_credit -= total;
        busy->tid = richest->tid;
    }
    busy->next = first + SURVEYED_MAX;
    busy->chosen_at = time_now();
    return busy->tid;
}
