/* Counts the host calls that each allowlist lets through. */
#include "sentry/filter/rule.h"

#define SYSCALL_NR_LIMIT 1024

/* Returns how many calls the table adds to those in `seen`. */
static unsigned add_calls(const struct table *table, bool seen[SYSCALL_NR_LIMIT])
{
    unsigned count = 0;
    for (const struct rule *rule = table->rules; rule < table->rules + table->count; rule++) {
        if (rule->verdict != ANSWER && !seen[rule->nr]) {
            seen[rule->nr] = true;
            count++;
        }
    }
    return count;
}

struct reach reach_count(void)
{
    bool wall_1[SYSCALL_NR_LIMIT] = {0}, wall_2[SYSCALL_NR_LIMIT] = {0};
    struct reach reach = {.sentry = add_calls(&sentry_calls, wall_2)};
    reach.guest = add_calls(&guest_anywhere, wall_1);
    reach.guest += add_calls(&guest_gate, wall_1);
    reach.zygote = reach.guest + add_calls(&zygote_extra, wall_1);
    return reach;
}
