/* What System V's three kinds of object share: keys, ids, owners and permissions. */
#pragma once

#include <sys/ipc.h>
#include <sys/msg.h>
#include <sys/sem.h>
#include <sys/shm.h>

#include "base/text.h"
#include "sentry/task/task.h"

union ipc_status {
    struct ipc_perm perm;
    struct shmid_ds shm;
    struct semid_ds sem;
    struct msqid_ds msg;
};

/* It begins a block of the heap, which holds the rest of what its kind needs. */
struct ipc_object {
    int id;
    uint64_t size;           /* in bytes or in semaphores; 0 for a queue */
    union ipc_status status; /* kept as IPC_STAT reports it */
    time_t *changed;         /* the ctime in `status` */
    struct hash_node by_key; /* unless its key is IPC_PRIVATE */
};

/* Set all but the last group of fields, which start as zeroes. */
struct ipc_registry {
    struct ipc_object **slots; /* `capacity` of them */
    int capacity;
    int stat_command;    /* such as MSG_STAT, which MSG_INFO and MSG_STAT_ANY follow */
    size_t status_bytes; /* of its member of ipc_status */

    /* A new object of `size`, zeroed apart from `changed` and what its kind needs. */
    int (*create)(key_t key, uint64_t size, struct ipc_object **out);
    /* Copies out the limits, for IPC_INFO, or else the totals. */
    int (*put_info)(bool totals, guest_ptr to);
    void (*remove)(struct ipc_object *object); /* IPC_RMID */

    int slots_used, count, first_free;
    uint16_t sequence;
    struct hash_table keys;
};

enum {
    IPC_READ = 0444,
    IPC_WRITE = 0222,
    IPC_EXECUTE = 0111,
};

/* shmget, semget and msgget. */
MUST_CHECK int ipc_get(struct ipc_registry *registry, key_t key, uint64_t size, int flags);

/*
 * Finds an object to which the caller has `access`. One that went while the current call was
 * parked gives -EIDRM.
 */
MUST_CHECK int ipc_find(const struct ipc_registry *registry, int id, int access,
                        struct ipc_object **out);
/* The same for IPC_SET and IPC_RMID, which only an owner may use. */
MUST_CHECK int ipc_find_owned(const struct ipc_registry *registry, int id, struct ipc_object **out);
/* By slot; NULL to begin, and at the end. */
struct ipc_object *ipc_next(const struct ipc_registry *registry, const struct ipc_object *after);

/* The commands of shmctl, semctl and msgctl that all three have. -EINVAL for any other. */
MUST_CHECK int ipc_control(struct ipc_registry *registry, int id, int command, guest_ptr buffer);

MUST_CHECK int ipc_set_owner(struct ipc_object *object, const struct ipc_perm *wanted);
void ipc_forget_key(struct ipc_registry *registry, struct ipc_object *object);
void ipc_free(struct ipc_registry *registry, struct ipc_object *object);

time_t ipc_time(void);

/* The columns of /proc/sysvipc that every kind has: key, id and mode; then the four owners. */
void ipc_show_name(const struct ipc_object *object, struct text *out);
void ipc_show_owners(const struct ipc_object *object, struct text *out);
