/* What System V's three kinds of object share: keys, ids, owners and permissions. */
#pragma once

#include <sys/ipc.h>

#include "base/text.h"
#include "sentry/task/task.h"

struct ipc_object {
    int id;
    struct ipc_perm perm;
    time_t changed;
    struct hash_node by_key; /* unless its key is IPC_PRIVATE */
};

/* Zero it and set the first four fields. */
struct ipc_registry {
    int capacity;
    /* A new object of `size`, zeroed apart from what its kind needs. */
    int (*create)(key_t key, uint64_t size, struct ipc_object **out);
    /* Is an existing object as large as `size`? NULL for a kind that has no size. */
    bool (*holds)(const struct ipc_object *object, uint64_t size);
    /* Copies out the structure that IPC_STAT gives. */
    int (*put_status)(const struct ipc_object *object, guest_ptr to);

    struct ipc_object **slots;
    int slot_count, count, first_free;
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

/* IPC_STAT; and the *_STAT commands, which take a slot and return the id. */
MUST_CHECK int ipc_stat(const struct ipc_registry *registry, int id, guest_ptr to);
MUST_CHECK int ipc_stat_slot(const struct ipc_registry *registry, int slot, int access,
                             guest_ptr to);
/* Copies out the answer to an *_INFO command, and returns the highest slot in use. */
MUST_CHECK int ipc_put_info(const struct ipc_registry *registry, guest_ptr to, const void *info,
                            size_t size);

MUST_CHECK int ipc_set_owner(struct ipc_object *object, const struct ipc_perm *wanted);
void ipc_forget_key(struct ipc_registry *registry, struct ipc_object *object);
void ipc_remove(struct ipc_registry *registry, struct ipc_object *object);

time_t ipc_time(void);

/* The columns of /proc/sysvipc that every kind has: key, id and mode; then the four owners. */
void ipc_show_name(const struct ipc_object *object, struct text *out);
void ipc_show_owners(const struct ipc_object *object, struct text *out);

struct process_ipc {
    struct list attachments, undos;
};

/* NULL without memory. */
struct process_ipc *ipc_of(struct process *process);
