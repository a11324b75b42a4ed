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

void leases_count_users(struct fd_table *table)
{
    if (table->shared)
        STORE_SHARED(table->shared->has_company, table->refs > 1);
}

static bool create_lease(struct file *file)
{
    AUTO_FREE struct lease *lease = heap_new(struct lease);
    size_t extents = S_ISREG(file_inode(file)->mode) ? EXTENT_COUNT * sizeof(struct extent) : 0;
    if (!lease || !(lease->shared = arena_alloc(sizeof *lease->shared + extents)))
        return false;
    *lease->shared = (struct shared_lease){.position = POSITION_RECALLED};
    file->lease = TAKE(lease);
    return true;
}

void lease_release(struct file *file)
{
    struct lease *lease = TAKE(file->lease);
    STORE_SHARED(lease->shared->rights, 0);
    arena_retire(lease->head);
    arena_retire(lease->shared);
    heap_free(lease);
}

const struct lease *lease_offer(struct fd_table *table, int fd, off_t reached)
{
    struct file *file = fd_lookup(table, fd);
    if (!file || !file->ops->lease || fd >= LEASED_FDS)
        return NULL;
    /* Most pipes and connections are used once or twice. */
    if (file->queue && !file->lease && ++file->offers < STREAM_CALLS_UNLEASED)
        return NULL;
    if (!table->shared && (table->shared = arena_alloc(sizeof *table->shared)))
        *table->shared = (struct shared_fds){0};
    if (!table->shared || !(file->lease || create_lease(file)))
        return NULL;
    leases_count_users(table);
    file->lease->sole = table->refs == 1 && file->descriptors == 1;
    file->ops->lease(file, reached);
    file->lease->renewals++;
    /* Another thread may just have closed the descriptor. */
    REPLACE_SHARED(table->shared->leases[fd], 0, arena_ref_of(file->lease->shared));
    return file->lease;
}

void lease_grant(struct file *file, uint32_t rights)
{
    struct shared_lease *shared = file->lease->shared;
    struct inode *inode = file_inode(file);

    if (!inode_version_stands(inode, ASPECT_ATTRIBUTES, LOAD_SHARED(shared->attributes))) {
        /* The version is read first, since a stub moves it without the sentry's lock. */
        struct version attributes = inode_version(inode, ASPECT_ATTRIBUTES);
        struct stat st;
        inode_stat(inode, &st);
        memcpy(shared->stat, &st, sizeof st);
        STORE_SHARED(shared->attributes, attributes);
    }
    REPLACE_SHARED(shared->position, POSITION_RECALLED, file->pos);

    if (inotify_watching(file->dentry))
        rights = 0;
    else if (!inode->ever_locked && !file->queue)
        rights |= LEASE_CLOSE;
    STORE_SHARED(shared->rights, rights);
    STORE_SHARED(shared->terms, inode_version(inode, ASPECT_TERMS));
}

void lease_grant_rings(struct file *file, struct ring_name in, struct ring_name out,
                       uint32_t rights)
{
    STORE_SHARED(file->lease->shared->in, in);
    STORE_SHARED(file->lease->shared->out, out);
    lease_grant(file, rights | LEASE_RINGS | (file->flags & O_NONBLOCK ? LEASE_NONBLOCKING : 0));
}
