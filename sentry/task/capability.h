/* Linux's rules for how capabilities follow user ids. All of them are virtual. */
#pragma once

#include <linux/capability.h>

#include "sentry/task/task.h"

#define CAPABILITY_LAST 40 /* CAP_CHECKPOINT_RESTORE */

#define CAP_BIT(capability) ((uint64_t)1 << (capability))
#define ALL_CAPABILITIES    (CAP_BIT(CAPABILITY_LAST + 1) - 1)

static inline bool subset(uint64_t part, uint64_t whole)
{
    return !(part & ~whole);
}

/* Adjusts the capabilities of a private `cred` whose user ids used to be those of `old`. */
void capabilities_follow_uids(struct cred *cred, const struct cred *old);
void capabilities_follow_fsuid(struct cred *cred, const struct cred *old);

/* Makes a private `cred` the task's own, with what a change of identity implies. */
void task_commit_cred(struct task *t, struct cred *cred);

/* May the caller inspect the process, as ptrace and the private parts of /proc do? */
bool process_inspectable(const struct process *process);

/* The credentials that `t` has after it executes `program`: a new reference, or NULL. */
MUST_CHECK struct cred *cred_for_exec(const struct task *t, const struct file *file);

void groups_sort(gid_t *groups, size_t count);

/* Are its real, effective and saved ids all these? */
bool cred_has_only(const struct cred *cred, uid_t uid, gid_t gid);
