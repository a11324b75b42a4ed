#include "sentry/task/capability.h"

#include <linux/securebits.h>

#include "base/sort.h"
#include "vfs/core/inode.h"
#include "vfs/core/mount.h"

#define FILE_CAPABILITIES                                                                          \
    (CAP_BIT(CAP_CHOWN) | CAP_BIT(CAP_DAC_OVERRIDE) | CAP_BIT(CAP_DAC_READ_SEARCH) |               \
     CAP_BIT(CAP_FOWNER) | CAP_BIT(CAP_FSETID) | CAP_BIT(CAP_LINUX_IMMUTABLE) |                    \
     CAP_BIT(CAP_MKNOD) | CAP_BIT(CAP_MAC_OVERRIDE))

static bool any_root_id(const struct cred *cred)
{
    return cred->uid == 0 || cred->euid == 0 || cred->suid == 0;
}

void capabilities_follow_uids(struct cred *cred, const struct cred *old)
{
    if (old->securebits & SECBIT_NO_SETUID_FIXUP)
        return;
    if (any_root_id(old) && !any_root_id(cred)) {
        if (!(old->securebits & SECBIT_KEEP_CAPS))
            cred->cap_permitted = cred->cap_effective = 0;
        cred->cap_ambient = 0;
    }
    if (old->euid == 0 && cred->euid != 0)
        cred->cap_effective = 0;
    if (old->euid != 0 && cred->euid == 0)
        cred->cap_effective = cred->cap_permitted;
}

void capabilities_follow_fsuid(struct cred *cred, const struct cred *old)
{
    if (old->securebits & SECBIT_NO_SETUID_FIXUP)
        return;
    if (old->fsuid == 0 && cred->fsuid != 0)
        cred->cap_effective &= ~FILE_CAPABILITIES;
    if (old->fsuid != 0 && cred->fsuid == 0)
        cred->cap_effective |= cred->cap_permitted & FILE_CAPABILITIES;
}

void task_commit_cred(struct task *t, struct cred *cred)
{
    const struct cred *old = t->caller.cred;
    if (cred->euid != old->euid || cred->egid != old->egid || cred->fsuid != old->fsuid ||
        cred->fsgid != old->fsgid || !subset(cred->cap_permitted, old->cap_permitted)) {
        t->process->undumpable = true;
        t->parent_death_signal = 0;
    }
    task_set_cred(t, cred);
}

bool cred_has_only(const struct cred *cred, uid_t uid, gid_t gid)
{
    return cred->uid == uid && cred->euid == uid && cred->suid == uid && cred->gid == gid &&
           cred->egid == gid && cred->sgid == gid;
}

bool process_inspectable(const struct process *process)
{
    const struct cred *mine = caller->cred, *its = process->cred;
    if (process == current_task()->process || cred_capable(mine, CAP_SYS_PTRACE))
        return true;
    return cred_has_only(its, mine->fsuid, mine->fsgid) && !process->undumpable &&
           subset(its->cap_permitted, mine->cap_effective);
}

/* Files carry no capabilities, so only root and the ambient set grant any across exec. */
struct cred *cred_for_exec(const struct task *t, const struct file *file)
{
    const struct inode *program = file_inode(file);
    const struct cred *old = t->caller.cred;
    struct cred *cred = cred_copy(old, old->group_count);
    if (!cred)
        return NULL;

    bool may_set_id = !t->no_new_privs && !file->mount->no_set_id;
    if (may_set_id && (program->mode & S_ISUID))
        cred->euid = program->uid;
    if (may_set_id && (program->mode & S_ISGID) && (program->mode & S_IXGRP))
        cred->egid = program->gid;
    if (cred->euid != old->euid || cred->egid != old->egid)
        cred->cap_ambient = 0;

    bool as_root = !(old->securebits & SECBIT_NOROOT) && (cred->uid == 0 || cred->euid == 0);
    cred->cap_permitted = as_root ? old->cap_bounding | old->cap_inheritable : 0;
    if (t->no_new_privs && !subset(cred->cap_permitted, old->cap_permitted)) {
        cred->cap_permitted &= old->cap_permitted;
        cred->euid = cred->uid;
        cred->egid = cred->gid;
    }
    cred->cap_permitted |= cred->cap_ambient;
    cred->cap_effective = as_root && cred->euid == 0 ? cred->cap_permitted : cred->cap_ambient;
    cred->suid = cred->fsuid = cred->euid;
    cred->sgid = cred->fsgid = cred->egid;
    cred->securebits &= ~SECBIT_KEEP_CAPS;
    return cred;
}

static int compare_groups(const void *left, const void *right)
{
    gid_t a = *(const gid_t *)left, b = *(const gid_t *)right;
    return (a > b) - (a < b);
}

void groups_sort(gid_t *groups, size_t count)
{
    sort(groups, count, sizeof *groups, compare_groups);
}
