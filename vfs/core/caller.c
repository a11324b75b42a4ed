#include "vfs/core/caller.h"

#include <linux/capability.h>
#include <string.h>

#include "abi/warden/launch.h"
#include "base/heap.h"
#include "vfs/core/dentry.h"

#define CAP(name) ((uint64_t)1 << CAP_##name)
#define DOCKER_CAPABILITIES                                                                        \
    (CAP(CHOWN) | CAP(DAC_OVERRIDE) | CAP(FOWNER) | CAP(FSETID) | CAP(KILL) | CAP(SETGID) |        \
     CAP(SETUID) | CAP(SETPCAP) | CAP(NET_BIND_SERVICE) | CAP(SYS_CHROOT) | CAP(MKNOD) |           \
     CAP(AUDIT_WRITE) | CAP(SETFCAP))

struct caller *caller;
struct process_hooks process_hooks;

struct cred *cred_new(uid_t uid, gid_t gid)
{
    struct cred *cred = heap_new(struct cred);
    if (!cred)
        return NULL;
    cred->refs = 1;
    cred->uid = cred->euid = cred->suid = cred->fsuid = uid;
    cred->gid = cred->egid = cred->sgid = cred->fsgid = gid;
    cred->cap_bounding = DOCKER_CAPABILITIES;
    cred->cap_effective = cred->cap_permitted = uid == 0 ? DOCKER_CAPABILITIES : 0;
    return cred;
}

struct cred *cred_from_launch(const struct launch *launch)
{
    struct cred *plain = cred_new(launch->uid, launch->gid);
    struct cred *cred = plain ? cred_copy(plain, launch->group_count) : NULL;

    cred_put(plain);
    if (cred)
        memcpy(cred->groups, launch_text(launch, launch->groups),
               launch->group_count * sizeof(gid_t));
    return cred;
}

struct cred *cred_copy(const struct cred *cred, size_t group_count)
{
    struct cred *copy = heap_alloc(sizeof *copy + group_count * sizeof(gid_t));
    if (!copy)
        return NULL;
    memcpy(copy, cred, sizeof *copy + MIN(group_count, cred->group_count) * sizeof(gid_t));
    copy->refs = 1;
    copy->group_count = group_count;
    return copy;
}

struct cred *cred_get(struct cred *cred)
{
    cred->refs++;
    return cred;
}

void cred_put(struct cred *cred)
{
    if (cred && --cred->refs == 0)
        heap_free(cred);
}

bool cred_capable(const struct cred *cred, int capability)
{
    return cred->cap_effective >> capability & 1;
}

bool cred_in_group(const struct cred *cred, gid_t gid)
{
    bool found = gid == cred->fsgid;
    for (size_t i = 0; !found && i < cred->group_count; i++)
        found = gid == cred->groups[i];
    return found;
}

struct fs_context *fs_context_copy(const struct fs_context *fs)
{
    struct fs_context *copy = heap_new(struct fs_context);
    if (!copy)
        return NULL;
    *copy = (struct fs_context){.refs = 1, .umask = fs->umask};
    fs_context_set(&copy->root, fs->root);
    fs_context_set(&copy->cwd, fs->cwd);
    return copy;
}

void fs_context_set(struct path *place, struct path dir)
{
    dentry_hold(dir.dentry, HOLD_PATH);
    dentry_unhold(place->dentry, HOLD_PATH);
    *place = dir;
}

void fs_context_put(struct fs_context *fs)
{
    if (!fs || --fs->refs)
        return;
    dentry_unhold(fs->root.dentry, HOLD_PATH);
    dentry_unhold(fs->cwd.dentry, HOLD_PATH);
    heap_free(fs);
}
