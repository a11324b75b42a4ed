#include "sentry/ipc/object.h"

#include <errno.h>
#include <linux/capability.h>
#include <string.h>

#include "base/heap.h"
#include "sentry/ipc/sysv.h"
#include "sentry/task/lifecycle.h"

/* An id is a slot, below a sequence number that makes a stale id fail. */
#define SLOT_BITS 15
#define SLOT_MASK ((1 << SLOT_BITS) - 1)

time_t ipc_time(void)
{
    /* Coarse, as time(2) is: a stamp must never be ahead of a later reading of that. */
    return time_on(CLOCK_REALTIME_COARSE) / SECOND;
}

static bool owns(const struct ipc_perm *perm)
{
    return caller->cred->euid == perm->uid || caller->cred->euid == perm->cuid;
}

static int check_access(const struct ipc_object *object, int access)
{
    const struct cred *cred = caller->cred;
    const struct ipc_perm *perm = &object->status.perm;
    unsigned granted = perm->mode;
    if (owns(perm))
        granted >>= 6;
    else if (cred_in_group(cred, perm->gid) || cred_in_group(cred, perm->cgid))
        granted >>= 3;
    unsigned wanted = (access >> 6 | access >> 3 | access) & 7;
    return (wanted & ~granted) && !cred_capable(cred, CAP_IPC_OWNER) ? -EACCES : 0;
}

static int create(struct ipc_registry *registry, key_t key, uint64_t size, int flags)
{
    struct ipc_object *object;
    int error =
        registry->count < registry->capacity ? registry->create(key, size, &object) : -ENOSPC;
    if (error)
        return error;
    while (registry->slots[registry->first_free])
        registry->first_free++;

    int slot = registry->first_free;
    registry->slots_used = MAX(registry->slots_used, slot + 1);

    object->id = registry->sequence << SLOT_BITS | slot;
    *object->changed = ipc_time();
    object->size = size;
    object->status.perm.__key = key;
    object->status.perm.__seq = registry->sequence;
    object->status.perm.uid = object->status.perm.cuid = caller->cred->euid;
    object->status.perm.gid = object->status.perm.cgid = caller->cred->egid;
    object->status.perm.mode = flags & 0777;
    registry->slots[slot] = object;
    registry->count++;
    if (key != IPC_PRIVATE)
        hash_insert(&registry->keys, &object->by_key, hash_number(key));
    return object->id;
}

int ipc_get(struct ipc_registry *registry, key_t key, uint64_t size, int flags)
{
    const struct ipc_object *object =
        hash_find_number(&registry->keys, key, struct ipc_object, by_key);

    if (!object)
        return key == IPC_PRIVATE || (flags & IPC_CREAT) ? create(registry, key, size, flags)
                                                         : -ENOENT;
    if ((flags & IPC_CREAT) && (flags & IPC_EXCL))
        return -EEXIST;
    if (size > object->size)
        return -EINVAL;
    return check_access(object, flags & 0777) ?: object->id;
}

static struct ipc_object *in_slot(const struct ipc_registry *registry, int id)
{
    return id >= 0 && (id & SLOT_MASK) < registry->slots_used ? registry->slots[id & SLOT_MASK]
                                                              : NULL;
}

int ipc_find(const struct ipc_registry *registry, int id, int access, struct ipc_object **out)
{
    *out = in_slot(registry, id);
    if (!*out || (*out)->id != id)
        return current_call->retried ? -EIDRM : -EINVAL;
    return check_access(*out, access);
}

int ipc_find_owned(const struct ipc_registry *registry, int id, struct ipc_object **out)
{
    int error = ipc_find(registry, id, 0, out);
    return error || owns(&(*out)->status.perm) || caller_capable(CAP_SYS_ADMIN) ? error : -EPERM;
}

struct ipc_object *ipc_next(const struct ipc_registry *registry, const struct ipc_object *after)
{
    for (int slot = after ? (after->id & SLOT_MASK) + 1 : 0; slot < registry->slots_used; slot++) {
        if (registry->slots[slot])
            return registry->slots[slot];
    }
    return NULL;
}

int ipc_set_owner(struct ipc_object *object, const struct ipc_perm *wanted)
{
    if (wanted->uid == (uid_t)-1 || wanted->gid == (gid_t)-1)
        return -EINVAL;
    object->status.perm.uid = wanted->uid;
    object->status.perm.gid = wanted->gid;
    object->status.perm.mode = (object->status.perm.mode & ~0777u) | (wanted->mode & 0777);
    *object->changed = ipc_time();
    return 0;
}

int ipc_control(struct ipc_registry *registry, int id, int command, guest_ptr buffer)
{
    int stat = registry->stat_command, info = stat + 1, stat_any = stat + 2;
    struct ipc_object *object = in_slot(registry, id);
    union ipc_status wanted;

    if (id < 0)
        return -EINVAL;
    if (command == IPC_INFO || command == info)
        return registry->put_info(command == info, buffer) ?: MAX(registry->slots_used - 1, 0);
    if (command == IPC_STAT || (object && (command == stat || command == stat_any))) {
        bool by_slot = command != IPC_STAT;
        int access = command == stat_any ? 0 : IPC_READ;
        int error =
            by_slot ? check_access(object, access) : ipc_find(registry, id, access, &object);
        error = error ?: copy_out(buffer, &object->status, registry->status_bytes);
        return error || !by_slot ? error : object->id;
    }
    if (command == IPC_SET)
        return copy_in(&wanted, buffer, registry->status_bytes) ?: ipc_find_owned(registry, id, &object) ?: ipc_set_owner(object, &wanted.perm);

    int error = command == IPC_RMID ? ipc_find_owned(registry, id, &object) : -EINVAL;
    if (!error)
        registry->remove(object);
    return error;
}

void ipc_forget_key(struct ipc_registry *registry, struct ipc_object *object)
{
    if (object->status.perm.__key != IPC_PRIVATE)
        hash_remove(&registry->keys, &object->by_key);
    object->status.perm.__key = IPC_PRIVATE;
}

void ipc_free(struct ipc_registry *registry, struct ipc_object *object)
{
    int slot = object->id & SLOT_MASK;
    ipc_forget_key(registry, object);
    registry->slots[slot] = NULL;
    registry->first_free = MIN(registry->first_free, slot);
    while (registry->slots_used && !registry->slots[registry->slots_used - 1])
        registry->slots_used--;
    registry->count--;
    registry->sequence++;
    heap_free(object);
}

void ipc_show_name(const struct ipc_object *object, struct text *out)
{
    const struct ipc_perm *perm = &object->status.perm;
    text_printf(out, "%10d %10d  %4o", perm->__key, object->id, perm->mode);
}

void ipc_show_owners(const struct ipc_object *object, struct text *out)
{
    const struct ipc_perm *perm = &object->status.perm;
    text_printf(out, " %5u %5u %5u %5u", perm->uid, perm->gid, perm->cuid, perm->cgid);
}

static void ipc_on_exit(struct process *process)
{
    shm_detach_all(process);
    sem_undo_all(process);
}

const struct lifecycle_ops ipc_lifecycle = {
    .exec = shm_detach_all, .exit = ipc_on_exit, .oom_killed = shm_shed};
