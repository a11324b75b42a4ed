/*
 * All three kinds of lock are ranges on one sorted list an inode: flock's covers the whole file,
 * and meets only its own kind. Every change, an unlock too, carves the owner's locks out of a range
 * and then inserts what is wanted. A call that must wait is parked on the inode, and any change
 * wakes it.
 */
#include "vfs/core/lock.h"

#include <errno.h>
#include <sys/file.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/call.h"
#include "base/hash.h"
#include "base/heap.h"
#include "vfs/core/caller.h"
#include "vfs/core/inode.h"
#include "vfs/core/version.h"

/* Bounds the time that one call can take. */
#define LOCKS_PER_INODE_MAX 65536
#define DEADLOCK_STEPS_MAX  1024

struct lock {
    struct lock_range range;
    struct list link;       /* on its set, by `first` */
    struct close_hook hook; /* if an open file owns it */
};

/* An inode's locks. One owner's never overlap, and those of one type never touch. */
struct lock_set {
    struct list link; /* on `all_sets` */
    const struct inode *inode;
    struct list locks;
    size_t count;
    struct wait_queue released;
};

/* A parked F_SETLKW, as an edge from its owner to the holder of the lock that is in its way. */
struct blocked {
    struct hash_node by_owner;
    struct lock_range wanted;
    const struct inode *inode; /* kept by the call's pinned file */
};

static struct list all_sets;
static struct hash_table blocked_calls;

static bool overlap(const struct lock_range *a, const struct lock_range *b)
{
    return a->first <= b->last && b->first <= a->last;
}

static bool same_owner(const struct lock_range *a, const struct lock_range *b)
{
    return a->kind == b->kind && a->owner == b->owner;
}

static bool conflict(const struct lock_range *a, const struct lock_range *b)
{
    return (a->kind == LOCK_WHOLE) == (b->kind == LOCK_WHOLE) && !same_owner(a, b) &&
           b->type != F_UNLCK && (a->type == F_WRLCK || b->type == F_WRLCK);
}

/* The first lock that overlaps `wanted`, and is so related to it. */
static const struct lock_range *find(const struct inode *inode, const struct lock_range *wanted,
                                     bool (*related)(const struct lock_range *held,
                                                     const struct lock_range *wanted))
{
    if (!inode->locks)
        return NULL;
    list_for_each(lock, &inode->locks->locks, struct lock, link) {
        if (overlap(&lock->range, wanted) && related(&lock->range, wanted))
            return &lock->range;
    }
    return NULL;
}

const struct lock_range *lock_first_owned(const struct inode *inode, const struct lock_range *range)
{
    return find(inode, range, same_owner);
}

static void lock_free(struct lock_set *set, struct lock *lock)
{
    list_remove(&lock->link);
    list_remove(&lock->hook.link);
    set->count--;
    heap_free(lock);
}

/* After a change: lets waiters try again, and frees a set that is empty. */
static void settle(struct inode *inode)
{
    struct lock_set *set = inode->locks;

    if (set->count) {
        wait_wake(&set->released, WAIT_ANY);
        return;
    }
    wait_queue_close(&set->released);
    list_remove(&set->link);
    heap_free(TAKE(inode->locks));
}

static void owner_closed(struct close_hook *hook)
{
    struct lock *lock = container_of(hook, struct lock, hook);
    struct inode *inode = file_inode(lock->range.owner);
    lock_free(inode->locks, lock);
    settle(inode);
}

static void insert(struct lock_set *set, struct lock *lock, const struct lock_range *range)
{
    struct list *at = &set->locks;

    list_for_each(other, &set->locks, struct lock, link) {
        if (other->range.first > range->first)
            break;
        at = &other->link;
    }
    lock->range = *range;
    list_insert_after(at, &lock->link);
    set->count++;
    if (range->kind != LOCK_OF_PROCESS) {
        struct file *file = range->owner;

        lock->hook.closed = owner_closed;
        list_append(&file->close_hooks, &lock->hook.link);
    }
}

static bool touch(const struct lock_range *a, const struct lock_range *b)
{
    return a->first - 1 <= b->last && b->first - 1 <= a->last;
}

/*
 * Clears the owner's locks out of `wanted`, which grows over those of its own type. Returns in
 * `tail` the part, if any, of a lock that reached past its end.
 */
static void carve(struct lock_set *set, struct lock_range *wanted, struct lock_range *tail)
{
    const struct lock_range asked = *wanted;

    list_for_each(lock, &set->locks, struct lock, link) {
        struct lock_range *held = &lock->range;

        if (!same_owner(held, &asked) || !touch(held, &asked))
            continue;
        if (held->type == asked.type) {
            wanted->first = MIN(wanted->first, held->first);
            wanted->last = MAX(wanted->last, held->last);
            lock_free(set, lock);
        } else if (overlap(held, &asked)) {
            if (held->last > asked.last) {
                *tail = *held;
                tail->first = asked.last + 1;
            }
            if (held->first < asked.first)
                held->last = asked.first - 1;
            else
                lock_free(set, lock);
        }
    }
}

/* Nothing conflicts. Everything that may be needed is allocated before anything changes. */
static int apply(struct inode *inode, struct lock_range wanted)
{
    bool locks = wanted.type != F_UNLCK, may_split = wanted.last != END_OF_FILE;

    if (!inode->locks && !locks)
        return 0;
    inode_note_lock(inode);
    if (inode->locks && inode->locks->count >= LOCKS_PER_INODE_MAX && (locks || may_split))
        return -ENOLCK;

    AUTO_FREE struct lock *lock = locks ? heap_new(struct lock) : NULL;
    AUTO_FREE struct lock *rest = may_split ? heap_new(struct lock) : NULL;
    struct lock_range tail = {.type = F_UNLCK};

    if ((locks && !lock) || (may_split && !rest))
        return -ENOLCK;
    if (!inode->locks) {
        if (!(inode->locks = heap_new(struct lock_set)))
            return -ENOLCK;
        inode->locks->inode = inode;
        list_append(&all_sets, &inode->locks->link);
    }
    carve(inode->locks, &wanted, &tail);
    if (rest && tail.type != F_UNLCK)
        insert(inode->locks, TAKE(rest), &tail);
    if (lock)
        insert(inode->locks, TAKE(lock), &wanted);
    settle(inode);
    return 0;
}

/* It needs no memory, and so cannot fail. */
static int release_all(struct inode *inode, enum lock_kind kind, const void *owner)
{
    return apply(inode, (struct lock_range){kind, (void *)owner, F_UNLCK, .last = END_OF_FILE});
}

static struct lock_manager *manager_of(const struct file *file)
{
    return file_inode(file)->fs->lock_manager;
}

void locks_on_close(struct file *file, const struct fd_table *table)
{
    struct lock_manager *manager = manager_of(file);

    release_all(file_inode(file), LOCK_OF_PROCESS, table);
    if (unlikely(manager))
        manager->table_closed(manager, file_inode(file), table);
}

/* As in Linux, only locks of processes take part: an open file is not one thread of control. */
static bool would_deadlock(const struct lock_range *wanted, const struct lock_range *holder)
{
    for (int i = 0; i < DEADLOCK_STEPS_MAX && holder && holder->kind == LOCK_OF_PROCESS; i++) {
        if (holder->owner == wanted->owner)
            return true;
        const struct blocked *next =
            hash_find_number(&blocked_calls, (uintptr_t)holder->owner, struct blocked, by_owner);
        holder = next ? find(next->inode, &next->wanted, conflict) : NULL;
    }
    return false;
}

static void unblock(void *state)
{
    struct blocked *blocked = state;

    hash_remove(&blocked_calls, &blocked->by_owner);
    heap_free(blocked);
}

static int note_blocked(const struct inode *inode, const struct lock_range *wanted)
{
    struct blocked *blocked = current_call->state;

    if (!blocked) {
        blocked = heap_new(struct blocked);
        if (!blocked)
            return -ENOLCK;
        hash_insert(&blocked_calls, &blocked->by_owner, hash_number((uintptr_t)wanted->owner));
        current_call->state = blocked;
        current_call->drop_state = unblock;
    }
    blocked->wanted = *wanted;
    blocked->inode = inode;
    return 0;
}

/* Nothing in the sandbox conflicts. */
static int acquire_outside(struct file *file, const struct lock_range *wanted, bool wait)
{
    struct lock_manager *manager = manager_of(file);
    int error = unlikely(manager) ? manager->set(manager, file, wanted) : 0;

    if (error != -EAGAIN)
        return error ?: apply(file_inode(file), *wanted);
    if (wanted->kind == LOCK_WHOLE) /* a conversion that fails has given up the old lock */
        release_all(file_inode(file), LOCK_WHOLE, file);
    return wait ? manager->wait(manager) : error;
}

static int acquire(struct file *file, const struct lock_range *wanted, bool wait)
{
    struct inode *inode = file_inode(file);
    const struct lock_range *holder = find(inode, wanted, conflict);

    if (!holder)
        return acquire_outside(file, wanted, wait);
    if (!wait)
        return -EAGAIN;
    if (wanted->kind == LOCK_OF_PROCESS) {
        int error = would_deadlock(wanted, holder) ? -EDEADLK : note_blocked(inode, wanted);

        if (error)
            return error;
    }
    return call_wait(&inode->locks->released, WAIT_ANY);
}

int lock_whole_file(struct file *file, int operation)
{
    struct inode *inode = file_inode(file);
    struct lock_range wanted = {.kind = LOCK_WHOLE, .owner = file, .last = END_OF_FILE};
    const struct lock_range none = {LOCK_WHOLE, file, F_UNLCK, .last = END_OF_FILE};

    if ((operation & ~LOCK_NB) == LOCK_UN)
        return acquire_outside(file, &none, false);
    if (!file_readable(file) && !file_writable(file))
        return -EBADF;
    wanted.type = operation & LOCK_EX ? F_WRLCK : F_RDLCK;
    wanted.pid = caller->ids->pid;

    /* A conversion gives up the old lock first, or two upgrades would wait for each other. */
    bool converts = find(inode, &wanted, conflict) && find(inode, &wanted, same_owner);
    int error = converts ? acquire_outside(file, &none, false) : 0;

    return error ?: acquire(file, &wanted, !(operation & LOCK_NB));
}

static int parse_request(struct file *file, const struct fd_table *table,
                         const struct flock *request, struct lock_range *out)
{
    off_t base = 0, start, len = request->l_len;
    short type = request->l_type;

    if (request->l_whence == SEEK_END) {
        inode_refresh(file_inode(file));
        base = file_inode(file)->size;
    } else if (request->l_whence == SEEK_CUR) {
        base = file_pos(file);
    } else if (request->l_whence != SEEK_SET) {
        return -EINVAL;
    }
    if (__builtin_add_overflow(base, request->l_start, &start))
        return -EOVERFLOW;
    if (start < 0 || (len < 0 && start + len < 0))
        return -EINVAL;
    if (len > 0 && len - 1 > END_OF_FILE - start)
        return -EOVERFLOW;
    if ((type != F_RDLCK && type != F_WRLCK && type != F_UNLCK) || (!table && request->l_pid))
        return -EINVAL;
    *out = (struct lock_range){
        .kind = table ? LOCK_OF_PROCESS : LOCK_OF_FILE,
        .owner = table ? (void *)table : file,
        .type = type,
        .pid = table ? caller->ids->pid : -1,
        .first = len < 0 ? start + len : start,
        .last = len ? start + (MAX(len, 0) - 1) : END_OF_FILE,
    };
    return 0;
}

int lock_set_record(struct file *file, const struct fd_table *table, const struct flock *request,
                    bool wait)
{
    struct lock_range wanted;
    int error = parse_request(file, table, request, &wanted);

    if (error)
        return error;
    if ((wanted.type == F_RDLCK && !file_readable(file)) ||
        (wanted.type == F_WRLCK && !file_writable(file)))
        return -EBADF;
    return acquire(file, &wanted, wait);
}

int lock_test_record(struct file *file, const struct fd_table *table, struct flock *request)
{
    const struct inode *inode = file_inode(file);
    bool own = request->l_type == F_UNLCK; /* how an open file asks for its own lock */
    struct lock_range wanted;
    int error = own && table ? -EINVAL : parse_request(file, table, request, &wanted);

    if (error)
        return error;

    const struct lock_range *held = find(inode, &wanted, own ? same_owner : conflict);
    struct lock_manager *manager = manager_of(file);

    if (!held && manager && wanted.type != F_UNLCK) {
        if ((error = manager->test(manager, file, &wanted)))
            return error;
        held = wanted.type == F_UNLCK ? NULL : &wanted;
    }
    request->l_type = F_UNLCK;
    if (held) {
        request->l_type = held->type;
        request->l_whence = SEEK_SET;
        request->l_start = held->first;
        request->l_len = held->last == END_OF_FILE ? 0 : held->last - held->first + 1;
        request->l_pid = held->pid;
    }
    return 0;
}

void locks_show(struct text *out)
{
    static const char *const kinds[] = {
        [LOCK_OF_PROCESS] = "POSIX", [LOCK_OF_FILE] = "OFDLCK", [LOCK_WHOLE] = "FLOCK"};
    size_t number = 0;

    list_for_each(set, &all_sets, struct lock_set, link) {
        list_for_each(lock, &set->locks, struct lock, link) {
            const struct lock_range *held = &lock->range;
            text_printf(out, "%zu: %-6s ADVISORY  %s %d %02x:%02x:%lu %ld ", ++number,
                        kinds[held->kind], held->type == F_WRLCK ? "WRITE" : "READ", held->pid,
                        major(set->inode->dev), minor(set->inode->dev), set->inode->ino,
                        held->first);
            if (held->last == END_OF_FILE)
                text_printf(out, "EOF\n");
            else
                text_printf(out, "%ld\n", held->last);
        }
    }
}
