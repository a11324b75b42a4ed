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
    struct timespec now;
    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    return now.tv_sec;
}

static bool owns(const struct ipc_object *object)
{
    return caller->cred->euid == object->perm.uid || caller->cred->euid == object->perm.cuid;
}

static int check_access(const struct ipc_object *object, int access)
{
    const struct cred *cred = caller->cred;
    unsigned granted = object->perm.mode;
    if (owns(object))
        granted >>= 6;
    else if (cred_in_group(cred, object->perm.gid) || cred_in_group(cred, object->perm.cgid))
        granted >>= 3;
    unsigned wanted = (access >> 6 | access >> 3 | access) & 7;
    return (wanted & ~granted) && !cred_capable(cred, CAP_IPC_OWNER) ? -EACCES : 0;
}

static int find_free_slot(struct ipc_registry *registry)
{
    if (registry->count >= registry->capacity)
        return -ENOSPC;
    while (registry->first_free < registry->slot_count && registry->slots[registry->first_free])
        registry->first_free++;
    if (registry->first_free < registry->slot_count)
        return registry->first_free;

    size_t count = MAX(registry->slot_count * 2, 16), each = sizeof(struct ipc_object *);
    struct ipc_object **slots = heap_resize(registry->slots, count * each);
    if (!slots)
        return -ENOMEM;
    memset(slots + registry->slot_count, 0, (count - registry->slot_count) * each);
    registry->slots = slots;
    registry->slot_count = (int)count;
    return registry->first_free;
}

static int create(struct ipc_registry *registry, key_t key, uint64_t size, int flags)
{
    struct ipc_object *object;
    int slot = find_free_slot(registry);
    int error = slot < 0 ? slot : registry->create(key, size, &object);
    if (error)
        return error;

    object->id = registry->sequence << SLOT_BITS | slot;
    object->changed = ipc_time();
    object->perm.__key = key;
    object->perm.__seq = registry->sequence;
    object->perm.uid = object->perm.cuid = caller->cred->euid;
    object->perm.gid = object->perm.cgid = caller->cred->egid;
    object->perm.mode = flags & 0777;
    registry->slots[slot] = object;
    registry->count++;
    if (key != IPC_PRIVATE)
        hash_insert(&registry->keys, &object->by_key, hash_number(key));
    return object->id;
}

int ipc_get(struct ipc_registry *registry, key_t key, uint64_t size, int flags)
{
    hash_for_each_match(object, &registry->keys, hash_number(key), struct ipc_object, by_key) {
        if (object->perm.__key != key)
            continue;
        if ((flags & IPC_CREAT) && (flags & IPC_EXCL))
            return -EEXIST;
        if (registry->holds && !registry->holds(object, size))
            return -EINVAL;
        return check_access(object, flags & 0777) ? -EACCES : object->id;
    }
    return key == IPC_PRIVATE || (flags & IPC_CREAT) ? create(registry, key, size, flags) : -ENOENT;
}

static struct ipc_object *in_slot(const struct ipc_registry *registry, int id)
{
    return id >= 0 && (id & SLOT_MASK) < registry->slot_count ? registry->slots[id & SLOT_MASK]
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
    if (error)
        return error;
    return owns(*out) || cred_capable(caller->cred, CAP_SYS_ADMIN) ? 0 : -EPERM;
}

struct ipc_object *ipc_next(const struct ipc_registry *registry, const struct ipc_object *after)
{
    for (int slot = after ? (after->id & SLOT_MASK) + 1 : 0; slot < registry->slot_count; slot++) {
        if (registry->slots[slot])
            return registry->slots[slot];
    }
    return NULL;
}

int ipc_stat(const struct ipc_registry *registry, int id, guest_ptr to)
{
    struct ipc_object *object;
    return ipc_find(registry, id, IPC_READ, &object) ?: registry->put_status(object, to);
}

int ipc_stat_slot(const struct ipc_registry *registry, int slot, int access, guest_ptr to)
{
    const struct ipc_object *object = in_slot(registry, slot);
    if (!object)
        return -EINVAL;
    return check_access(object, access) ?: registry->put_status(object, to) ?: object->id;
}

int ipc_put_info(const struct ipc_registry *registry, guest_ptr to, const void *info, size_t size)
{
    int highest = MAX(registry->slot_count - 1, 0);
    while (highest > 0 && !registry->slots[highest])
        highest--;
    return copy_out(to, info, size) ? -EFAULT : highest;
}

int ipc_set_owner(struct ipc_object *object, const struct ipc_perm *wanted)
{
    if (wanted->uid == (uid_t)-1 || wanted->gid == (gid_t)-1)
        return -EINVAL;
    object->perm.uid = wanted->uid;
    object->perm.gid = wanted->gid;
    object->perm.mode = (object->perm.mode & ~0777u) | (wanted->mode & 0777);
    object->changed = ipc_time();
    return 0;
}

void ipc_forget_key(struct ipc_registry *registry, struct ipc_object *object)
{
    if (object->perm.__key != IPC_PRIVATE)
        hash_remove(&registry->keys, &object->by_key);
    object->perm.__key = IPC_PRIVATE;
}

void ipc_remove(struct ipc_registry *registry, struct ipc_object *object)
{
    int slot = object->id & SLOT_MASK;
    ipc_forget_key(registry, object);
    registry->slots[slot] = NULL;
    registry->first_free = MIN(registry->first_free, slot);
    registry->count--;
    registry->sequence++;
}

void ipc_show_name(const struct ipc_object *object, struct text *out)
{
    text_printf(out, "%10d %10d  %4o", object->perm.__key, object->id, object->perm.mode);
}

void ipc_show_owners(const struct ipc_object *object, struct text *out)
{
    const struct ipc_perm *perm = &object->perm;
    text_printf(out, " %5u %5u %5u %5u", perm->uid, perm->gid, perm->cuid, perm->cgid);
}

struct process_ipc *ipc_of(struct process *process)
{
    if (!process->ipc)
        process->ipc = heap_new(struct process_ipc);
    return process->ipc;
}

int ipc_on_fork(struct process *child, const struct process *parent)
{
    return parent->ipc ? shm_inherit(child, parent) : 0;
}

static void ipc_on_exec(struct process *process)
{
    if (process->ipc)
        shm_detach_all(process);
}

static void ipc_on_exit(struct process *process)
{
    if (!process->ipc)
        return;
    shm_detach_all(process);
    sem_undo_all(process);
    heap_free(TAKE(process->ipc));
}

const struct lifecycle_ops ipc_lifecycle = {
    .exec = ipc_on_exec, .exit = ipc_on_exit, .oom_killed = shm_shed};
