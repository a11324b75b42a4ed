/* capget, capset, and the prctl options that concern capabilities. */
#include <linux/securebits.h>
#include <sys/prctl.h>

#include "sentry/sys/syscall.h"
#include "sentry/task/capability.h"
#include "sentry/task/machine.h"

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

    struct cred *cred = cred_copy(old, old->group_count);
    if (!cred)
        return -ENOMEM;
    cred->cap_effective = effective;
    cred->cap_permitted = permitted;
    cred->cap_inheritable = inheritable;
    cred->cap_ambient &= permitted & inheritable;
    task_commit_cred(t, cred);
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
    uint64_t value = a[1].ul, locks = cred->securebits & SECURE_ALL_LOCKS;

    switch (a[0].i) {
    case PR_SET_SECUREBITS:
        if (((locks >> 1) & (cred->securebits ^ value)) || !subset(locks, value) ||
            !subset(value, SECURE_ALL_LOCKS | SECURE_ALL_BITS) || !cred_capable(cred, CAP_SETPCAP))
            return -EPERM;
        cred->securebits = value;
        return 0;
    case PR_SET_KEEPCAPS:
        if (value > 1)
            return -EINVAL;
        if (locks & SECBIT_KEEP_CAPS_LOCKED)
            return -EPERM;
        cred->securebits = (cred->securebits & ~SECBIT_KEEP_CAPS) | (value ? SECBIT_KEEP_CAPS : 0);
        return 0;
    case PR_CAPBSET_DROP:
        if (!cred_capable(cred, CAP_SETPCAP))
            return -EPERM;
        if (value > CAPABILITY_LAST)
            return -EINVAL;
        cred->cap_bounding &= ~CAP_BIT(value);
        return 0;
    default:
        return a[0].i == PR_CAP_AMBIENT ? edit_ambient(cred, a) : -EINVAL;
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

    struct cred *cred = cred_copy(old, old->group_count);
    if (!cred)
        return -ENOMEM;
    int result = edit_by_prctl(cred, a);
    if (result < 0)
        cred_put(cred);
    else
        task_commit_cred(t, cred);
    return result;
}
