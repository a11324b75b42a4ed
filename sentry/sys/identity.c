/* User and group ids. The two obey the same rules, so each rule is written once, over `struct ids`.
 */
#include <limits.h>
#include <sys/syscall.h>

#include "sentry/sys/syscall.h"
#include "sentry/task/capability.h"

#define UNCHANGED ((id_t)-1)

struct ids {
    id_t real, effective, saved, fs;
};

/* Each handler here serves a call on user ids, and the same call on group ids. */
static bool of_user(const struct task *t)
{
    return t->nr == SYS_setuid || t->nr == SYS_setreuid || t->nr == SYS_setresuid ||
           t->nr == SYS_getresuid || t->nr == SYS_setfsuid || t->nr == SYS_getuid ||
           t->nr == SYS_geteuid;
}

static struct ids ids_of(const struct task *t)
{
    const struct cred *cred = t->caller.cred;
    return of_user(t) ? (struct ids){cred->uid, cred->euid, cred->suid, cred->fsuid}
                      : (struct ids){cred->gid, cred->egid, cred->sgid, cred->fsgid};
}

static bool may_take_any(const struct task *t)
{
    return cred_capable(t->caller.cred, of_user(t) ? CAP_SETUID : CAP_SETGID);
}

static bool already_held(struct ids ids, id_t id)
{
    return id == UNCHANGED || id == ids.real || id == ids.effective || id == ids.saved;
}

static id_t or_else(id_t id, id_t current)
{
    return id == UNCHANGED ? current : id;
}

static int install(struct task *t, struct ids ids)
{
    const struct cred *old = t->caller.cred;
    struct cred *cred = cred_copy(old, old->group_count);
    if (!cred)
        return -ENOMEM;
    if (of_user(t)) {
        cred->uid = ids.real;
        cred->euid = ids.effective;
        cred->suid = ids.saved;
        cred->fsuid = ids.fs;
    } else {
        cred->gid = ids.real;
        cred->egid = ids.effective;
        cred->sgid = ids.saved;
        cred->fsgid = ids.fs;
    }
    (t->nr == SYS_setfsuid ? capabilities_follow_fsuid : capabilities_follow_uids)(cred, old);
    task_commit_cred(t, cred);
    return 0;
}

long sys_setuid(struct task *t, const union arg *a)
{
    id_t id = a[0].u;
    struct ids ids = ids_of(t);
    if (id == UNCHANGED)
        return -EINVAL;
    if (may_take_any(t))
        ids.real = ids.saved = id;
    else if (id != ids.real && id != ids.saved)
        return -EPERM;
    ids.effective = ids.fs = id;
    return install(t, ids);
}

long sys_setreuid(struct task *t, const union arg *a)
{
    id_t real = a[0].u, effective = a[1].u;
    struct ids old = ids_of(t), ids = old;
    ids.real = or_else(real, old.real);
    ids.effective = ids.fs = or_else(effective, old.effective);
    bool real_held = ids.real == old.real || ids.real == old.effective;
    if (!(real_held && already_held(old, effective)) && !may_take_any(t))
        return -EPERM;
    if (real != UNCHANGED || (effective != UNCHANGED && effective != old.real))
        ids.saved = ids.effective;
    return install(t, ids);
}

long sys_setresuid(struct task *t, const union arg *a)
{
    struct ids old = ids_of(t);
    bool held = already_held(old, a[0].u) && already_held(old, a[1].u) && already_held(old, a[2].u);
    if (!held && !may_take_any(t))
        return -EPERM;
    id_t effective = or_else(a[1].u, old.effective);
    struct ids ids = {or_else(a[0].u, old.real), effective, or_else(a[2].u, old.saved), effective};
    return install(t, ids);
}

long sys_getresuid(struct task *t, const union arg *a)
{
    struct ids ids = ids_of(t);
    if (copy_out(a[0].ptr, &ids.real, sizeof(id_t)) ||
        copy_out(a[1].ptr, &ids.effective, sizeof(id_t)))
        return -EFAULT;
    return copy_out(a[2].ptr, &ids.saved, sizeof(id_t));
}

/* Returns the previous id whether or not it changes anything. */
long sys_setfsuid(struct task *t, const union arg *a)
{
    id_t id = a[0].u;
    struct ids ids = ids_of(t);
    id_t previous = ids.fs;
    ids.fs = or_else(id, previous);
    if (ids.fs != previous && (already_held(ids, id) || may_take_any(t)))
        install(t, ids);
    return previous;
}

long sys_getuid(struct task *t, const union arg *a)
{
    return ids_of(t).real;
}

long sys_geteuid(struct task *t, const union arg *a)
{
    return ids_of(t).effective;
}

long sys_getgroups(struct task *t, const union arg *a)
{
    const struct cred *cred = t->caller.cred;
    if (a[0].i < 0 || (a[0].i && (size_t)a[0].i < cred->group_count))
        return -EINVAL;
    if (a[0].i && copy_out(a[1].ptr, cred->groups, cred->group_count * sizeof(gid_t)))
        return -EFAULT;
    return (long)cred->group_count;
}

long sys_setgroups(struct task *t, const union arg *a)
{
    if (!may_take_any(t))
        return -EPERM;
    if (a[0].u > NGROUPS_MAX)
        return -EINVAL;
    struct cred *cred = cred_copy(t->caller.cred, a[0].u);
    if (!cred)
        return -ENOMEM;
    int error = copy_in(cred->groups, a[1].ptr, a[0].u * sizeof(gid_t));
    groups_sort(cred->groups, a[0].u);
    if (!error && a[0].u && cred->groups[a[0].u - 1] == UNCHANGED)
        error = -EINVAL;
    if (error)
        cred_put(cred);
    else
        task_commit_cred(t, cred);
    return error;
}
