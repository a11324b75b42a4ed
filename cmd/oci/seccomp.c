#include "cmd/oci/seccomp.h"

#include <errno.h>
#include <seccomp.h>

#include "abi/warden/container.h"
#include "base/host/message.h"

#define ERRNO_MAX 4095

const char *const seccomp_operator_names[] = {
    "SCMP_CMP_NE", "SCMP_CMP_LT", "SCMP_CMP_LE",        "SCMP_CMP_EQ",
    "SCMP_CMP_GE", "SCMP_CMP_GT", "SCMP_CMP_MASKED_EQ", NULL,
};

// clang-format off
/* The host or the stub answers these, so the sentry could not refuse them. */
static const char *const never_seen[] = {
    "arch_prctl", "brk", "clock_gettime", "exit", "exit_group", "futex", "madvise", "mmap",
    "mprotect", "mremap", "munmap", "rt_sigreturn", "sched_yield", NULL,
};
// clang-format on

/* What the rules so far say of each call. */
struct summary {
    bool refuses_by_default;
    bool always_allowed[SYSCALL_LIMIT], ever_refused[SYSCALL_LIMIT];
};

/* 0 to allow, or an errno; negative after saying why it is neither. */
static int read_action(json_t *object, const char *key, const char *errno_key)
{
    const char *action = config_text(object, key) ?: "";
    int64_t error = config_number(object, errno_key, EPERM);

    if (word_among(action, "SCMP_ACT_ALLOW"))
        return 0;
    if (word_among(action, "SCMP_ACT_ERRNO") && error > 0 && error <= ERRNO_MAX)
        return (int)error;
    return complain(-ENOTSUP,
                    "cannot honour the seccomp action '%s': a call can only be allowed, "
                    "or fail with an errno",
                    action);
}

static int read_conditions(json_t *rule, struct text *conditions)
{
    size_t count = 0;

    config_for_each(condition, rule, "args") {
        int comparison = word_index(config_text(condition, "op"), seccomp_operator_names);
        uint64_t index = config_unsigned(condition, "index", 0);

        if (comparison < 0 || index >= FILTER_CONDITIONS || ++count > FILTER_CONDITIONS)
            return complain(-EINVAL, "a seccomp rule has a bad op or index, or too many args");
        fields_add_number(conditions, "argument", (int64_t)index);
        fields_add_number(conditions, "comparison", comparison);
        fields_add_number(conditions, "value", config_number(condition, "value", 0));
        fields_add_number(conditions, "masked", config_number(condition, "valueTwo", 0));
    }
    return conditions->failed ? complain_errno(-ENOMEM, "linux.seccomp") : 0;
}

static int read_rule(json_t *rule, struct summary *summary, struct text *attributes)
{
    AUTO_TEXT struct text conditions = {0};
    struct words names = config_words(rule, "names");
    int action = read_action(rule, "action", "errnoRet");

    if (action < 0 || read_conditions(rule, &conditions))
        return -EINVAL;
    for (size_t i = 0; i < names.count; i++) {
        /* A profile also names other machines' calls, and those too new for the sentry. */
        int nr = seccomp_syscall_resolve_name(names.items[i]);
        if (nr < 0 || nr >= SYSCALL_LIMIT)
            continue;
        summary->ever_refused[nr] |= action != 0;
        summary->always_allowed[nr] |= !action && !conditions.len;
        fields_add_number(attributes, "syscall", nr);
        if (action)
            fields_add_number(attributes, "fails", action);
        text_append(attributes, conditions.data, conditions.len);
    }
    return 0;
}

static const char *first_restricted(const struct summary *summary, const char *const *names)
{
    for (; *names; names++) {
        int nr = seccomp_syscall_resolve_name(*names);
        if (summary->ever_refused[nr] ||
            (summary->refuses_by_default && !summary->always_allowed[nr]))
            break;
    }
    return *names;
}

int seccomp_read(json_t *profile, struct text *attributes)
{
    if (!json_object_size(profile))
        return 0;
    int otherwise = read_action(profile, "defaultAction", "defaultErrnoRet");
    if (otherwise < 0)
        return otherwise;

    struct summary summary = {.refuses_by_default = otherwise != 0};
    fields_add_number(attributes, "other_syscalls_fail", otherwise);
    config_accept(profile, "architectures"); /* the sandbox runs only x86-64 calls */
    config_for_each(rule, profile, "syscalls")
        if (read_rule(rule, &summary, attributes))
            return -EINVAL;

    const char *unseen = first_restricted(&summary, never_seen);
    return unseen ? complain(-ENOTSUP, "cannot honour a seccomp profile that restricts %s", unseen)
                  : 0;
}
