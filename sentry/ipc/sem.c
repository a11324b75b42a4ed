/*
 * System V semaphores. A call waits on the one semaphore that stopped it. Woken calls are retried
 * before any new call is served, so none misses a value that held only for a moment.
 */
#include <sys/sem.h>

#include "base/heap.h"
#include "sentry/ipc/handlers.h"
#include "sentry/ipc/object.h"
#include "sentry/ipc/sysv.h"
#include "sentry/time/clock.h"

#define VALUE_MAX 32767

/* The events of a semaphore's queue. */
enum {
    ROSE = 1,
    FELL = 2,
};

struct semaphore {
    int value;
    pid_t last_user;
    struct wait_queue queue;
};

struct sem_set {
    struct ipc_object object;
    struct list undos;
    struct semaphore semaphores[];
};

/* What one process's exit will add to the semaphores of one set. */
struct undo {
    struct list in_process, in_set;
    struct sem_set *set;
    int16_t adjustments[];
};

static struct ipc_registry sets;

static struct sem_set *set_of(const struct ipc_object *object)
{
    return container_of(object, struct sem_set, object);
}

static int set_create(key_t key, uint64_t count, struct ipc_object **out)
{
    if (!count)
        return -EINVAL;
    struct sem_set *set = heap_alloc(sizeof *set + count * sizeof set->semaphores[0]);
    if (!set)
        return -ENOMEM;
    set->object.status.sem.sem_nsems = count;
    set->object.changed = &set->object.status.sem.sem_ctime;
    *out = &set->object;
    return 0;
}

static void undo_free(struct undo *undo)
{
    list_remove(&undo->in_process);
    list_remove(&undo->in_set);
    heap_free(undo);
}

static void set_free(struct ipc_object *object)
{
    struct sem_set *set = set_of(object);

    list_for_each(undo, &set->undos, struct undo, in_set)
        undo_free(undo);
    for (size_t i = 0; i < set->object.size; i++)
        wait_queue_close(&set->semaphores[i].queue);
    ipc_free(&sets, object);
}

static struct undo *undo_for(struct process *process, struct sem_set *set)
{
    list_for_each(undo, &process->sem_undos, struct undo, in_process) {
        if (undo->set == set)
            return undo;
    }
    struct undo *undo = heap_alloc(sizeof *undo + set->object.size * sizeof undo->adjustments[0]);
    if (undo) {
        undo->set = set;
        list_prepend(&process->sem_undos, &undo->in_process);
        list_append(&set->undos, &undo->in_set);
    }
    return undo;
}

static void announce(struct semaphore *semaphore, int change, pid_t pid)
{
    semaphore->last_user = pid;
    if (change)
        wait_wake(&semaphore->queue, change > 0 ? ROSE : FELL);
}

static void store_value(struct semaphore *semaphore, int value, pid_t pid)
{
    int change = value - semaphore->value;
    semaphore->value = value;
    announce(semaphore, change, pid);
}

void sem_undo_all(struct process *process)
{
    list_for_each(undo, &process->sem_undos, struct undo, in_process) {
        for (size_t i = 0; i < undo->set->object.size; i++) {
            struct semaphore *semaphore = &undo->set->semaphores[i];
            int value = semaphore->value + undo->adjustments[i];
            if (undo->adjustments[i])
                store_value(semaphore, MIN(MAX(value, 0), VALUE_MAX), process->ids.pid);
        }
        undo->set->object.status.sem.sem_otime = ipc_time();
        undo_free(undo);
    }
}

long sys_semget(struct task *t, const union arg *a)
{
    return a[1].u > SEM_PER_SET_MAX ? -EINVAL : ipc_get(&sets, a[0].i, a[1].u, a[2].i);
}

static int check_operation(const struct sem_set *set, const struct undo *undo, struct sembuf op)
{
    int value = set->semaphores[op.sem_num].value + op.sem_op;
    if (op.sem_op ? value < 0 : value != 0)
        return -EAGAIN;
    int adjustment =
        undo && (op.sem_flg & SEM_UNDO) ? undo->adjustments[op.sem_num] - op.sem_op : 0;
    return value > VALUE_MAX || adjustment < INT16_MIN || adjustment > INT16_MAX ? -ERANGE : 0;
}

/* `direction` is 1, or -1 to take the operation back. */
static void apply_operation(struct sem_set *set, struct undo *undo, struct sembuf op, int direction)
{
    int change = direction * op.sem_op;
    set->semaphores[op.sem_num].value += change;
    if (undo && (op.sem_flg & SEM_UNDO))
        undo->adjustments[op.sem_num] = (int16_t)(undo->adjustments[op.sem_num] - change);
}

/* All of the operations or none. On failure `*stopped` is the one that could not be done. */
static int perform(struct sem_set *set, struct undo *undo, const struct sembuf *ops, size_t count,
                   struct sembuf *stopped)
{
    for (size_t done = 0; done < count; done++) {
        int error = check_operation(set, undo, ops[done]);
        if (error) {
            *stopped = ops[done];
            while (done > 0)
                apply_operation(set, undo, ops[--done], -1);
            return error;
        }
        apply_operation(set, undo, ops[done], 1);
    }
    for (size_t i = 0; i < count; i++)
        announce(&set->semaphores[ops[i].sem_num], ops[i].sem_op, caller->ids->pid);
    set->object.status.sem.sem_otime = ipc_time();
    return 0;
}

long sys_semtimedop(struct task *t, const union arg *a)
{
    struct sembuf ops[SEM_OPERATIONS_MAX], stopped;
    nanos timeout = timeout_copy_in(a[3].ptr);
    size_t count = a[2].u;
    if (timeout == -EFAULT)
        return -EFAULT;
    if (count > SEM_OPERATIONS_MAX)
        return -E2BIG;
    if (copy_in(ops, a[1].ptr, count * sizeof ops[0]))
        return -EFAULT;
    if (!count || timeout < 0)
        return -EINVAL;

    int access = IPC_READ, highest = 0;
    bool undone = false;
    for (size_t i = 0; i < count; i++) {
        access = ops[i].sem_op ? IPC_WRITE : access;
        highest = MAX(highest, ops[i].sem_num);
        undone |= (ops[i].sem_flg & SEM_UNDO) != 0;
    }

    struct ipc_object *object;
    int error = ipc_find(&sets, a[0].i, access, &object);
    if ((!error || error == -EACCES) && (size_t)highest >= object->size)
        return -EFBIG;
    if (error)
        return error;

    struct sem_set *set = set_of(object);
    struct undo *undo = undone ? undo_for(t->process, set) : NULL;
    error = undone && !undo ? -ENOMEM : perform(set, undo, ops, count, &stopped);
    if (error != -EAGAIN || (stopped.sem_flg & IPC_NOWAIT))
        return error;
    if (a[3].ptr.raw && call_timed_out(timeout))
        return -EAGAIN;
    return call_wait_no_restart(&set->semaphores[stopped.sem_num].queue,
                                stopped.sem_op ? ROSE : FELL);
}

static int count_waiters(const struct semaphore *semaphore, unsigned event)
{
    int count = 0;
    list_for_each(waiter, &semaphore->queue.waiters, struct waiter, link)
        count += (waiter->events & event) != 0;
    return count;
}

static void assign(struct sem_set *set, size_t index, int value)
{
    list_for_each(undo, &set->undos, struct undo, in_set)
        undo->adjustments[index] = 0;
    store_value(&set->semaphores[index], value, caller->ids->pid);
    *set->object.changed = ipc_time();
}

static int control_one(struct sem_set *set, unsigned index, int command, int value)
{
    if (index >= set->object.size)
        return -EINVAL;

    switch (command) {
    case SETVAL:
        assign(set, index, value);
        return 0;
    case GETVAL:
        return set->semaphores[index].value;
    case GETPID:
        return set->semaphores[index].last_user;
    default:
        return count_waiters(&set->semaphores[index], command == GETNCNT ? ROSE : FELL);
    }
}

static int control_all(struct sem_set *set, int command, guest_ptr array)
{
    AUTO_FREE uint16_t *values = heap_alloc_array(set->object.size, sizeof *values);
    if (!values)
        return -ENOMEM;

    if (command == GETALL) {
        for (size_t i = 0; i < set->object.size; i++)
            values[i] = set->semaphores[i].value;
        return copy_out(array, values, set->object.size * sizeof *values);
    }
    if (copy_in(values, array, set->object.size * sizeof *values))
        return -EFAULT;
    for (size_t i = 0; i < set->object.size; i++) {
        if (values[i] > VALUE_MAX)
            return -ERANGE;
    }
    for (size_t i = 0; i < set->object.size; i++)
        assign(set, i, values[i]);
    return 0;
}

static int report_info(bool totals, guest_ptr to)
{
    enum {
        HISTORIC_UNDO_BYTES = 20
    };
    struct seminfo info = {
        .semmap = SEM_TOTAL_MAX,
        .semmni = SEM_SETS_MAX,
        .semmns = SEM_TOTAL_MAX,
        .semmnu = SEM_TOTAL_MAX,
        .semmsl = SEM_PER_SET_MAX,
        .semopm = SEM_OPERATIONS_MAX,
        .semume = SEM_OPERATIONS_MAX,
        .semusz = totals ? sets.count : HISTORIC_UNDO_BYTES,
        .semvmx = VALUE_MAX,
        .semaem = totals ? 0 : VALUE_MAX,
    };
    for (const struct ipc_object *object = NULL; totals && (object = ipc_next(&sets, object));)
        info.semaem += (int)object->size;
    return copy_out(to, &info, sizeof info);
}

static struct ipc_registry sets = {
    .slots = (struct ipc_object *[SEM_SETS_MAX]){0},
    .capacity = SEM_SETS_MAX,
    .stat_command = SEM_STAT,
    .status_bytes = sizeof(struct semid_ds),
    .create = set_create,
    .put_info = report_info,
    .remove = set_free,
};

long sys_semctl(struct task *t, const union arg *a)
{
    int id = a[0].i, command = a[2].i;
    struct ipc_object *object;

    if (id < 0 || command < GETPID || command > SETALL)
        return ipc_control(&sets, id, command, a[3].ptr);
    if (command == SETVAL && a[3].u > VALUE_MAX)
        return -ERANGE;
    int error =
        ipc_find(&sets, id, command == SETVAL || command == SETALL ? IPC_WRITE : IPC_READ, &object);
    if (error)
        return error;
    return command == GETALL || command == SETALL
               ? control_all(set_of(object), command, a[3].ptr)
               : control_one(set_of(object), a[1].u, command, a[3].i);
}

void sem_show(struct text *out)
{
    text_printf(out, "%10s %10s %5s %10s %5s %5s %5s %5s %10s %10s\n", "key", "semid", "perms",
                "nsems", "uid", "gid", "cuid", "cgid", "otime", "ctime");
    for (const struct ipc_object *object = NULL; (object = ipc_next(&sets, object));) {
        ipc_show_name(object, out);
        text_printf(out, " %10lu", object->size);
        ipc_show_owners(object, out);
        text_printf(out, " %10ld %10ld\n", object->status.sem.sem_otime, *object->changed);
    }
}
