/* An engine's seccomp profile. It is the container's own policy, and no part of cordon's walls. */
#include <errno.h>

#include "abi/warden/container.h"
#include "base/heap.h"
#include "sentry/control/boot/boot.h"
#include "sentry/control/container/container.h"
#include "sentry/task/syscall_table.h"

struct condition {
    unsigned argument;
    enum comparison comparison;
    uint64_t value, masked;
};

struct rule {
    struct rule *next;
    int fails;
    size_t count;
    struct condition conditions[];
};

static struct rule **rules; /* by number */
static int others_fail;

static bool holds(const struct condition *condition, uint64_t value)
{
    switch (condition->comparison) {
    case COMPARE_NE:
        return value != condition->value;
    case COMPARE_LT:
        return value < condition->value;
    case COMPARE_LE:
        return value <= condition->value;
    case COMPARE_EQ:
        return value == condition->value;
    case COMPARE_GE:
        return value >= condition->value;
    case COMPARE_GT:
        return value > condition->value;
    case COMPARE_MASKED_EQ:
        return (value & condition->value) == (condition->masked & condition->value);
    }
    return false;
}

/* As in runc, a rule that compares one argument twice means either, and any other means all. */
static bool matches(const struct rule *rule, const union arg *args)
{
    unsigned compared = 0;
    size_t held = 0;
    bool repeats = false;

    for (const struct condition *c = rule->conditions; c < rule->conditions + rule->count; c++) {
        repeats |= (compared & 1U << c->argument) != 0;
        compared |= 1U << c->argument;
        held += holds(c, args[c->argument].ul);
    }
    return repeats ? held > 0 : held == rule->count;
}

/* Where rules disagree, the first wins, as it does in libseccomp. */
static int check_call(unsigned nr, const union arg *args)
{
    for (const struct rule *rule = rules[nr]; rule; rule = rule->next)
        if (matches(rule, args))
            return -rule->fails;
    return -others_fail;
}

static bool may_refuse(unsigned nr)
{
    for (const struct rule *rule = rules[nr]; rule; rule = rule->next)
        if (rule->fails || !rule->count)
            return rule->fails;
    return others_fail;
}

static int add_rule(struct fields record)
{
    struct rule **end = &rules[fields_number(record, "syscall", 0)];
    size_t count = 0;

    fields_for_each(argument, record, "argument")
        count++;
    struct rule *rule = heap_alloc(sizeof *rule + count * sizeof(struct condition));
    if (!rule)
        return -ENOMEM;
    rule->fails = (int)fields_number(record, "fails", 0);
    for (struct fields one; fields_take_record(&record, "argument", &one);)
        rule->conditions[rule->count++] = (struct condition){
            .argument = fields_number(one, "argument", 0),
            .comparison = fields_number(one, "comparison", 0),
            .value = fields_number(one, "value", 0),
            .masked = fields_number(one, "masked", 0),
        };
    while (*end)
        end = &(*end)->next;
    *end = rule;
    return 0;
}

void container_load_profile(struct fields attributes)
{
    static const struct syscall_profile profile = {check_call, may_refuse};

    if (!fields_get(attributes, "other_syscalls_fail"))
        return;
    others_fail = (int)fields_number(attributes, "other_syscalls_fail", 0);
    rules = heap_alloc_array(SYSCALL_LIMIT, sizeof(struct rule *));

    int error = rules ? 0 : -ENOMEM;
    for (struct fields record; !error && fields_take_record(&attributes, "syscall", &record);)
        error = add_rule(record);
    boot_check(error, "load the seccomp profile", "");
    syscalls_set_profile(&profile);
}
