/* User and group ids. The two obey the same rules, so each rule is written once, over `struct ids`.
 */
#include <limits.h>

#include "base/sort.h"
#include "sentry/sys/syscall.h"
#include "sentry/task/capability.h"

#define UNCHANGED ((id_t)-1)

enum id_kind {
    USER,
    GROUP,
};

struct ids {
    id_t real, effective, saved, fs;
};

static struct ids ids_of(const struct task *t, enum id_kind kind)
{
    const struct cred *cred = t->caller.cred;
    return kind == USER ? (struct ids){cred->uid, cred->euid, cred->suid, cred->fsuid}
                        : (struct ids){cred->gid, cred->egid, cred->sgid, cred->fsgid};
}

static bool may_take_any(const struct task *t, enum id_kind kind)
{
    return cred_capable(t->caller.cred, kind == USER ? CAP_SETUID : CAP_SETGID);
}

static bool already_held(struct ids ids, id_t id)
{
    return id == UNCHANGED || id == ids.real || id == ids.effective || id == ids.saved;
}

static id_t or_else(id_t id, id_t current)
{
    return id == UNCHANGED ? current : id;
}

static int install(struct task *t, enum id_kind kind, struct ids ids,
                   void (*follow)(struct cred *cred, const struct cred *old))
{
    const struct cred *old = t->caller.cred;
    struct cred *cred = cred_copy(old, old->group_count);
    if (!cred)
        return -ENOMEM;
    if (kind == USER) {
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
    follow(cred, old);
    task_commit_cred(t, cred);
    return 0;
}

static int set_id(struct task *t, enum id_kind kind, id_t id)
{
    struct ids ids = ids_of(t, kind);
    if (id == UNCHANGED)
        return -EINVAL;
    if (may_take_any(t, kind))
        ids.real = ids.saved = id;
    else if (id != ids.real && id != ids.saved)
        return -EPERM;
    ids.effective = ids.fs = id;
    return install(t, kind, ids, capabilities_follow_uids);
}

static int set_real_effective(struct task *t, enum id_kind kind, id_t real, id_t effective)
{
    struct ids old = ids_of(t, kind), ids = old;
    ids.real = or_else(real, old.real);
    ids.effective = ids.fs = or_else(effective, old.effective);
    bool real_held = ids.real == old.real || ids.real == old.effective;
    if (!(real_held && already_held(old, effective)) && !may_take_any(t, kind))
        return -EPERM;
    if (real != UNCHANGED || (effective != UNCHANGED && effective != old.real))
        ids.saved = ids.effective;
    return install(t, kind, ids, capabilities_follow_uids);
}

static int set_all(struct task *t, enum id_kind kind, const union arg *a)
{
    struct ids old = ids_of(t, kind);
    bool held = already_held(old, a[0].u) && already_held(old, a[1].u) && already_held(old, a[2].u);
    if (!held && !may_take_any(t, kind))
        return -EPERM;
    id_t effective = or_else(a[1].u, old.effective);
    struct ids ids = {or_else(a[0].u, old.real), effective, or_else(a[2].u, old.saved), effective};
    return install(t, kind, ids, capabilities_follow_uids);
}

static int get_all(const struct task *t, enum id_kind kind, const union arg *a)
{
    struct ids ids = ids_of(t, kind);
    if (copy_out(a[0].ptr, &ids.real, sizeof(id_t)) ||
        copy_out(a[1].ptr, &ids.effective, sizeof(id_t)))
        return -EFAULT;
    return copy_out(a[2].ptr, &ids.saved, sizeof(id_t));
}

/* Returns the previous id whether or not it changes anything. */
static long set_fs(struct task *t, enum id_kind kind, id_t id)
{
    struct ids ids = ids_of(t, kind);
    id_t previous = ids.fs;
    ids.fs = or_else(id, previous);
    if (ids.fs != previous && (already_held(ids, id) || may_take_any(t, kind)))
        install(t, kind, ids, capabilities_follow_fsuid);
    return previous;
}

long sys_getuid(struct task *t, const union arg *a)
{
    return t->caller.cred->uid;
}

long sys_geteuid(struct task *t, const union arg *a)
{
    return t->caller.cred->euid;
}

long sys_getgid(struct task *t, const union arg *a)
{
    return t->caller.cred->gid;
}

long sys_getegid(struct task *t, const union arg *a)
{
    return t->caller.cred->egid;
}

long sys_setuid(struct task *t, const union arg *a)
{
    return set_id(t, USER, a[0].u);
}

long sys_setreuid(struct task *t, const union arg *a)
{
    return set_real_effective(t, USER, a[0].u, a[1].u);
}

long sys_setresuid(struct task *t, const union arg *a)
{
    return set_all(t, USER, a);
}

long sys_getresuid(struct task *t, const union arg *a)
{
    return get_all(t, USER, a);
}

long sys_setfsuid(struct task *t, const union arg *a)
{
    return set_fs(t, USER, a[0].u);
}

long sys_setgid(struct task *t, const union arg *a)
{
    return set_id(t, GROUP, a[0].u);
}

long sys_setregid(struct task *t, const union arg *a)
{
    return set_real_effective(t, GROUP, a[0].u, a[1].u);
}

long sys_setresgid(struct task *t, const union arg *a)
{
    return set_all(t, GROUP, a);
}

long sys_getresgid(struct task *t, const union arg *a)
{
    return get_all(t, GROUP, a);
}

long sys_setfsgid(struct task *t, const union arg *a)
{
    return set_fs(t, GROUP, a[0].u);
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

static int compare_groups(const void *left, const void *right)
{
    gid_t a = *(const gid_t *)left, b = *(const gid_t *)right;
    return (a > b) - (a < b);
}

static int read_groups(struct cred *cred, guest_ptr list, size_t count)
{
    if (copy_in(cred->groups, list, count * sizeof(gid_t)))
        return -EFAULT;
    cred->group_count = count;
    sort(cred->groups, count, sizeof(gid_t), compare_groups);
    return count && cred->groups[count - 1] == UNCHANGED ? -EINVAL : 0;
}

long sys_setgroups(struct task *t, const union arg *a)
{
    if (!may_take_any(t, GROUP))
        return -EPERM;
    if (a[0].u > NGROUPS_MAX)
        return -EINVAL;
    struct cred *cred = cred_copy(t->caller.cred, a[0].u);
    if (!cred)
        return -ENOMEM;
    int error = read_groups(cred, a[1].ptr, a[0].u);
    if (error)
        cred_put(cred);
    else
        task_commit_cred(t, cred);
    return error;
}
