/* The credentials and limits that a container's process starts with. */
#include <errno.h>
#include <sys/stat.h>

#include "sentry/control/container/container.h"
#include "sentry/task/machine.h"
#include "sentry/time/timers.h"

static int set_cred(struct task *t, struct fields attributes)
{
    struct fields rest = attributes, group;
    size_t count = 0;

    fields_for_each(id, attributes, "group")
        count++;
    struct cred *cred = cred_copy(t->caller.cred, count);
    if (!cred)
        return -ENOMEM;
    for (count = 0; fields_take_record(&rest, "group", &group);)
        cred->groups[count++] = fields_number(group, "group", 0);

    cred->cap_bounding = fields_number(attributes, "bounding", 0);
    cred->cap_permitted = fields_number(attributes, "permitted", 0);
    cred->cap_inheritable = fields_number(attributes, "inheritable", 0);
    cred->cap_effective = fields_number(attributes, "effective", 0) & cred->cap_permitted;
    cred->cap_ambient =
        fields_number(attributes, "ambient", 0) & cred->cap_permitted & cred->cap_inheritable;
    task_set_cred(t, cred);
    return 0;
}

/* Engines spell "as many descriptors as may be" with the host's maximum, or with infinity. */
static int set_limits(struct process *process, struct fields rest)
{
    for (struct fields limit; fields_take_record(&rest, "rlimit", &limit);) {
        uint64_t resource = fields_number(limit, "rlimit", -1);
        rlim_t most = resource == RLIMIT_NOFILE ? DESCRIPTORS_MAX : RLIM_INFINITY;
        rlim_t soft = fields_number(limit, "soft", 0), hard = fields_number(limit, "hard", 0);

        if (resource >= RLIM_NLIMITS)
            return -EINVAL;
        process->limits[resource] = (struct rlimit){MIN(soft, most), MIN(hard, most)};
    }
    return timers_apply_cpu_limit(process);
}

int container_prepare_process(struct task *t, struct fields attributes)
{
    if (!fields_get(attributes, "bounding"))
        return 0;
    t->no_new_privs = fields_number(attributes, "no_new_privs", 0);
    t->caller.fs->umask = fields_number(attributes, "umask", 022) & ACCESSPERMS;
    t->process->oom_score_adj = (int)fields_number(attributes, "oom_score_adj", 0);
    return set_cred(t, attributes) ?: set_limits(t->process, attributes);
}
