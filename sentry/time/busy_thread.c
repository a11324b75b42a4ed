#include "sentry/time/busy_thread.h"

/* Each thread's time costs a round trip to the warden, so surveys are small and not too frequent.
 */
#define SURVEYED_MAX 16
#define SURVEY_REST  (2 * MILLISECOND)

pid_t busy_thread_choose(struct busy_thread *busy, const struct process *process)
{
    if (process->task_count < 2 || time_now() - busy->chosen_at < SURVEY_REST)
        return busy->tid;

    struct task *surveyed[SURVEYED_MAX], *richest = NULL;
    size_t count = process->task_count, index = 0, found = 0;
    size_t first = busy->next % count;
    list_for_each(t, &process->tasks, struct task, link) {
        if ((index++ + count - first) % count < SURVEYED_MAX && !t->in_call &&
            t->born < call_since()) {
            task_cpu_time(t);
            surveyed[found++] = t;
        }
    }
    if (call_check_answers())
        return 0;

    nanos total = 0;
    while (found) {
        struct task *t = surveyed[--found];
        /* Each is credited with the time that it has used since it was last looked at. */
        nanos used = MAX(t->cpu_time - t->cpu_surveyed, 0);
        t->cpu_surveyed += used;
        used = MIN(used, SECOND / 10); /* the first look sees its whole life */
        t->cpu_credit += used;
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
