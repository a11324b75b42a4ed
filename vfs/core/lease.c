#include "vfs/core/lease.h"

#include <fcntl.h>
#include <string.h>

#include "base/heap.h"
#include "vfs/core/inotify.h"
#include "vfs/core/version.h"
#include "vfs/io/arena.h"

_Static_assert(sizeof(struct stat) == STAT_BYTES &&
                   offsetof(struct stat, st_size) == STAT_SIZE_WORD * sizeof(uint64_t),
               "abi/guest/lease.h");

#define STREAM_CALLS_UNLEASED 4

/* Tables are dealt into groups, so that one word can say where closes are pending. */
static struct list groups[64];

static bool share_table(struct fd_table *table)
{
    static unsigned dealt;
    if (table->shared)
        return true;
    struct shared_fds *shared = arena_alloc(sizeof *shared);
    if (!shared)
        return false;
    unsigned group = dealt++ % ARRAY_SIZE(groups);
    *shared = (struct shared_fds){.group = (uint64_t)1 << group};
    list_append(&groups[group], &table->group_link);
    table->shared = shared;
    return true;
}

void leases_count_users(struct fd_table *table)
{
    if (table->shared)
        STORE_SHARED(table->shared->has_company, table->refs > 1);
}

void leases_release_table(struct fd_table *table)
{
    list_remove(&table->group_link);
    arena_retire(TAKE(table->shared));
}

static bool create_lease(struct file *file)
{
    struct lease *lease = heap_new(struct lease);
    struct shared_lease *shared = lease ? arena_alloc(sizeof *shared) : NULL;
    if (!shared) {
        heap_free(lease);
        return false;
    }
    *shared = (struct shared_lease){.position = POSITION_RECALLED};
    lease->file = file;
    lease->shared = shared;
    file->lease = lease;
    return true;
}

void lease_release(struct file *file)
{
    struct lease *lease = TAKE(file->lease);
    if (!lease)
        return;
    STORE_SHARED(lease->shared->rights, 0);
    list_remove(&lease->stamping_link);
    arena_retire(lease->extents);
    arena_retire(lease->head);
    arena_retire(lease->shared);
    heap_free(lease);
}

bool lease_offer(struct fd_table *table, int fd, struct lease_hint hint)
{
    struct file *file = fd_lookup(table, fd);
    if (!file || !file->ops->lease || fd >= LEASED_FDS)
        return false;
    /* Most pipes and connections are used once or twice. */
    if (file->queue && !file->lease && ++file->offers < STREAM_CALLS_UNLEASED)
        return false;
    if (!share_table(table) || !(file->lease || create_lease(file)))
        return false;
    leases_count_users(table);
    file->lease->sole = table->refs == 1 && file->descriptors == 1;
    file->ops->lease(file, hint);
    file->lease->renewals++;
    /* Another thread may just have closed the descriptor. */
    REPLACE_SHARED(table->shared->leases[fd], 0, arena_ref_of(file->lease->shared));
    return true;
}

void lease_on_sharing(struct file *file)
{
    if (file->lease && (file->lease->rights & LEASE_WRITE)) {
        file->lease->rights = 0;
        inode_outdate(file_inode(file), ASPECT_TERMS);
    }
}

void lease_withdraw(struct fd_table *table, int fd)
{
    if (!table->shared || fd >= LEASED_FDS)
        return;
    STORE_SHARED(table->shared->leases[fd], 0);
}

static void close_pending_in(struct fd_table *table, void (*first)(void))
{
    for (int fd = 0; fd < MIN(table->size, LEASED_FDS); fd++) {
        if (LOAD_SHARED(table->shared->leases[fd]) == LEASE_CLOSED) {
            first();
            fd_close(table, fd);
        }
    }
}

void leases_close_pending(uint64_t marked, void (*first)(void))
{
    for (; marked; marked &= marked - 1) {
        list_for_each(table, &groups[__builtin_ctzl(marked)], struct fd_table, group_link)
            close_pending_in(table, first);
    }
}

void lease_recall_position(struct file *file)
{
    struct lease *lease = file->lease;
    if (!lease || !lease->position_lent)
        return;
    int64_t position = SWAP_SHARED(lease->shared->position, POSITION_RECALLED);
    file->pos = MAX(position, 0);
    lease->position_lent = false;
}

static bool same_version(struct version a, struct version b)
{
    return a.counter == b.counter && a.value == b.value;
}

static void publish_version(struct version *shared, struct version *own, struct version now)
{
    *own = now;
    STORE_SHARED(*shared, now);
}

bool lease_terms_lapsed(const struct lease *lease, const struct inode *inode)
{
    return !same_version(lease->terms, inode_version(inode, ASPECT_TERMS));
}

void lease_grant(struct file *file, uint32_t rights)
{
    struct lease *lease = file->lease;
    struct shared_lease *shared = lease->shared;
    struct inode *inode = file_inode(file);

    /* The version is read first, since a stub moves it without the sentry's lock. */
    struct version attributes = inode_version(inode, ASPECT_ATTRIBUTES);
    if (!same_version(lease->attributes, attributes)) {
        struct stat st;
        inode_stat(inode, &st);
        memcpy(shared->stat, &st, sizeof st);
        publish_version(&shared->attributes, &lease->attributes, attributes);
    }
    if (!lease->position_lent)
        STORE_SHARED(shared->position, file->pos);
    lease->position_lent = true;

    if (inotify_watching(file->dentry))
        rights = 0;
    else if (!inode->ever_locked && !file->queue)
        rights |= LEASE_CLOSE;
    lease->rights = rights;
    STORE_SHARED(shared->rights, rights | LEASE_STAT | LEASE_NOT_A_TERMINAL);
    publish_version(&shared->terms, &lease->terms, inode_version(inode, ASPECT_TERMS));
}

void lease_listing(struct file *file, const char *records, size_t len, off_t end)
{
    struct lease *lease = file->lease;
    struct shared_lease *shared = lease->shared;
    struct version listed = inode_version(file_inode(file), ASPECT_ATTRIBUTES);
    STORE_SHARED(shared->listing.records, 0);
    arena_retire(TAKE(lease->head));
    if (records && (lease->head = arena_alloc(len)))
        memcpy(lease->head, records, len);
    STORE_SHARED(shared->listing_end, end);
    STORE_SHARED(shared->listing.len, len);
    STORE_SHARED(shared->listing.records, arena_ref_of(lease->head));
    STORE_SHARED(shared->listing.version, listed);
}

void lease_grant_rings(struct file *file, struct ring_name in, struct ring_name out,
                       uint32_t rights)
{
    STORE_SHARED(file->lease->shared->rings.in, in);
    STORE_SHARED(file->lease->shared->rings.out, out);
    lease_grant(file, rights | LEASE_RINGS | (file->flags & O_NONBLOCK ? LEASE_NONBLOCKING : 0));
}
