#include "sentry/task/capability.h"

#include <linux/securebits.h>
#include <sys/prctl.h>

#include "sentry/sys/syscall.h"
#include "sentry/task/lifecycle.h"
#include "sentry/task/machine.h"
#include "vfs/core/inode.h"

#define CAP_BIT(capability) ((uint64_t)1 << (capability))
#define ALL_CAPABILITIES    (CAP_BIT(CAPABILITY_LAST + 1) - 1)
#define FILE_CAPABILITIES                                                                          \
    (CAP_BIT(CAP_CHOWN) | CAP_BIT(CAP_DAC_OVERRIDE) | CAP_BIT(CAP_DAC_READ_SEARCH) |               \
     CAP_BIT(CAP_FOWNER) | CAP_BIT(CAP_FSETID) | CAP_BIT(CAP_LINUX_IMMUTABLE) |                    \
     CAP_BIT(CAP_MKNOD) | CAP_BIT(CAP_MAC_OVERRIDE))

static bool subset(uint64_t part, uint64_t whole)
{
    return !(part & ~whole);
}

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

bool process_inspectable(const struct process *process)
{
    const struct cred *mine = caller->cred, *its = process->cred;
    if (process == current_task()->process || cred_capable(mine, CAP_SYS_PTRACE))
        return true;
    bool same_user = mine->fsuid == its->uid && its->uid == its->euid && its->uid == its->suid;
    bool same_group = mine->fsgid == its->gid && its->gid == its->egid && its->gid == its->sgid;
    return same_user && same_group && !process->undumpable &&
           subset(its->cap_permitted, mine->cap_effective);
}

/* Files carry no capabilities, so only root and the ambient set grant any across exec. */
struct cred *cred_for_exec(const struct task *t, const struct inode *program)
{
    const struct cred *old = t->caller.cred;
    struct cred *cred = cred_copy(old, old->group_count);
    if (!cred)
        return NULL;

    bool may_set_id = !t->no_new_privs && !program->fs->no_set_id;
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

/* Reads capget's and capset's header. Returns how many 32-bit words a set has in that version. */
static int read_header(guest_ptr at, pid_t *pid)
{
    struct __user_cap_header_struct header;
    if (copy_in(&header, at, sizeof header))
        return -EFAULT;
    *pid = header.pid;
    if (header.version == _LINUX_CAPABILITY_VERSION_1)
        return 1;
    if (header.version == _LINUX_CAPABILITY_VERSION_2 ||
        header.version == _LINUX_CAPABILITY_VERSION_3)
        return 2;
    header.version = _LINUX_CAPABILITY_VERSION_3;
    return copy_out(at, &header.version, sizeof header.version) ? -EFAULT : -EINVAL;
}

long sys_capget(struct task *t, const union arg *a)
{
    pid_t pid = 0;
    int words = read_header(a[0].ptr, &pid);
    if (!a[1].ptr.raw)
        return words == -EFAULT ? -EFAULT : 0;
    if (words < 0)
        return words;
    if (pid < 0)
        return -EINVAL;
    const struct task *target = pid ? task_find(pid) : t;
    const struct process *process = target ? target->process : process_find_or_init(pid);
    if (!process)
        return -ESRCH;

    const struct cred *cred = target ? target->caller.cred : process->cred;
    struct __user_cap_data_struct data[2];
    for (int i = 0; i < 2; i++) {
        data[i].effective = cred->cap_effective >> (32 * i);
        data[i].permitted = cred->cap_permitted >> (32 * i);
        data[i].inheritable = cred->cap_inheritable >> (32 * i);
    }
    return copy_out(a[1].ptr, data, words * sizeof data[0]);
}

static uint64_t join_words(uint32_t low, uint32_t high)
{
    return (low | (uint64_t)high << 32) & ALL_CAPABILITIES;
}

static struct cred *editable_cred(const struct task *t)
{
    return cred_copy(t->caller.cred, t->caller.cred->group_count);
}

long sys_capset(struct task *t, const union arg *a)
{
    pid_t pid = 0;
    int words = read_header(a[0].ptr, &pid);
    if (words < 0)
        return words;
    if (pid && pid != t->tid)
        return -EPERM;
    struct __user_cap_data_struct data[2] = {0};
    if (copy_in(data, a[1].ptr, words * sizeof data[0]))
        return -EFAULT;

    uint64_t effective = join_words(data[0].effective, data[1].effective);
    uint64_t permitted = join_words(data[0].permitted, data[1].permitted);
    uint64_t inheritable = join_words(data[0].inheritable, data[1].inheritable);
    const struct cred *old = t->caller.cred;
    uint64_t may_inherit = old->cap_bounding;
    if (!cred_capable(old, CAP_SETPCAP))
        may_inherit &= old->cap_permitted;
    if (!subset(inheritable, old->cap_inheritable | may_inherit) ||
        !subset(permitted, old->cap_permitted) || !subset(effective, permitted))
        return -EPERM;

    struct cred *cred = editable_cred(t);
    if (!cred)
        return -ENOMEM;
    cred->cap_effective = effective;
    cred->cap_permitted = permitted;
    cred->cap_inheritable = inheritable;
    cred->cap_ambient &= permitted & inheritable;
    task_commit_cred(t, cred);
    return 0;
}

static int set_securebits(struct cred *cred, uint64_t bits)
{
    uint64_t locks = cred->securebits & SECURE_ALL_LOCKS;
    bool changes_locked = (locks >> 1) & (cred->securebits ^ bits);
    if (changes_locked || !subset(locks, bits) ||
        !subset(bits, SECURE_ALL_LOCKS | SECURE_ALL_BITS) || !cred_capable(cred, CAP_SETPCAP))
        return -EPERM;
    cred->securebits = bits;
    return 0;
}

static int set_keep_caps(struct cred *cred, uint64_t keep)
{
    if (keep > 1)
        return -EINVAL;
    if (cred->securebits & SECBIT_KEEP_CAPS_LOCKED)
        return -EPERM;
    cred->securebits = (cred->securebits & ~SECBIT_KEEP_CAPS) | (keep ? SECBIT_KEEP_CAPS : 0);
    return 0;
}

static int drop_bound(struct cred *cred, uint64_t capability)
{
    if (!cred_capable(cred, CAP_SETPCAP))
        return -EPERM;
    if (capability > CAPABILITY_LAST)
        return -EINVAL;
    cred->cap_bounding &= ~CAP_BIT(capability);
    return 0;
}

static int edit_ambient(struct cred *cred, const union arg *a)
{
    if (a[2].ul > CAPABILITY_LAST || a[3].ul || a[4].ul)
        return -EINVAL;
    uint64_t bit = CAP_BIT(a[2].ul);
    switch (a[1].ul) {
    case PR_CAP_AMBIENT_IS_SET:
        return subset(bit, cred->cap_ambient);
    case PR_CAP_AMBIENT_RAISE:
        if (!subset(bit, cred->cap_permitted & cred->cap_inheritable) ||
            (cred->securebits & SECBIT_NO_CAP_AMBIENT_RAISE))
            return -EPERM;
        cred->cap_ambient |= bit;
        return 0;
    case PR_CAP_AMBIENT_LOWER:
        cred->cap_ambient &= ~bit;
        return 0;
    case PR_CAP_AMBIENT_CLEAR_ALL:
        cred->cap_ambient = 0;
        return a[2].ul ? -EINVAL : 0;
    default:
        return -EINVAL;
    }
}

static int edit_by_prctl(struct cred *cred, const union arg *a)
{
    switch (a[0].i) {
    case PR_SET_SECUREBITS:
        return set_securebits(cred, a[1].ul);
    case PR_SET_KEEPCAPS:
        return set_keep_caps(cred, a[1].ul);
    case PR_CAPBSET_DROP:
        return drop_bound(cred, a[1].ul);
    case PR_CAP_AMBIENT:
        return edit_ambient(cred, a);
    default:
        return -EINVAL;
    }
}

long capability_prctl(struct task *t, const union arg *a)
{
    const struct cred *old = t->caller.cred;
    if (a[0].i == PR_GET_SECUREBITS)
        return old->securebits;
    if (a[0].i == PR_GET_KEEPCAPS)
        return !!(old->securebits & SECBIT_KEEP_CAPS);
    if (a[0].i == PR_CAPBSET_READ)
        return a[1].ul > CAPABILITY_LAST ? -EINVAL : subset(CAP_BIT(a[1].ul), old->cap_bounding);

    struct cred *cred = editable_cred(t);
    if (!cred)
        return -ENOMEM;
    int result = edit_by_prctl(cred, a);
    if (result < 0)
        cred_put(cred);
    else
        task_commit_cred(t, cred);
    return result;
}
