#include "vfs/core/fd_table.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/resource.h>

#include "base/heap.h"
#include "vfs/core/caller.h"
#include "vfs/core/lease.h"
#include "vfs/core/lock.h"
#include "vfs/core/version.h"
#include "vfs/io/arena.h"

#define FIRST_SIZE 16

struct fd_table *fd_table_new(void)
{
    struct fd_table *table = heap_new(struct fd_table);
    if (table)
        table->refs = 1;
    return table;
}

static int make_room(struct fd_table *table, int fd)
{
    if (fd < table->size)
        return 0;
    size_t size = FIRST_SIZE;
    while (size <= (size_t)fd)
        size *= 2;
    struct fd_entry *entries = heap_resize(table->entries, size * sizeof *entries);
    if (!entries)
        return -ENOMEM;
    memset(entries + table->size, 0, (size - table->size) * sizeof *entries);
    table->entries = entries;
    table->size = (int)size;
    return 0;
}

static void hold(struct file *file)
{
    if (file->lease && file->lease->has_credit) /* which is only for a sole holder */
        inode_outdate(file_inode(file), ASPECT_TERMS);
    file_get(file)->descriptors++;
}

struct fd_table *fd_table_copy(const struct fd_table *table)
{
    int end = table->size;
    while (end > 0 && !table->entries[end - 1].file)
        end--;
    struct fd_table *copy = fd_table_new();
    if (!copy || make_room(copy, end - 1)) {
        heap_free(copy);
        return NULL;
    }
    for (int fd = 0; fd < end; fd++) {
        copy->entries[fd] = table->entries[fd];
        if (copy->entries[fd].file)
            hold(copy->entries[fd].file);
    }
    copy->first_free = table->first_free;
    return copy;
}

void fd_table_put(struct fd_table *table)
{
    if (!table || --table->refs)
        return;
    for (int fd = 0; fd < table->size; fd++)
        fd_close(table, fd);
    arena_retire(table->shared);
    heap_free(table->entries);
    heap_free(table);
}

void fd_table_close_on_exec(struct fd_table *table)
{
    for (int fd = 0; fd < table->size; fd++) {
        if (table->entries[fd].cloexec)
            fd_close(table, fd);
    }
}

struct file *fd_lookup_any(const struct fd_table *table, int fd)
{
    return fd >= 0 && fd < table->size ? table->entries[fd].file : NULL;
}

struct file *fd_lookup(const struct fd_table *table, int fd)
{
    struct file *file = fd_lookup_any(table, fd);
    return file && !(file->flags & O_PATH) ? file : NULL;
}

int fd_limit(void)
{
    bool is_limited = caller && process_hooks.caller_limit;
    uint64_t limit = is_limited ? process_hooks.caller_limit(RLIMIT_NOFILE) : FD_LIMIT_MAX;
    return (int)MIN(limit, FD_LIMIT_MAX);
}

int fd_find_free(struct fd_table *table, int min)
{
    int fd = MAX(min, table->first_free);
    while (fd_lookup_any(table, fd))
        fd++;
    if (min <= table->first_free)
        table->first_free = fd;
    if (fd >= fd_limit())
        return -EMFILE;
    return make_room(table, fd) ?: fd;
}

int fd_install_at(struct fd_table *table, int fd, struct file *file, bool cloexec)
{
    if (make_room(table, fd))
        return -ENOMEM;
    hold(file);
    fd_close(table, fd);
    table->entries[fd] = (struct fd_entry){.file = file, .cloexec = cloexec};
    return fd;
}

int fd_install(struct fd_table *table, struct file *file, bool cloexec)
{
    int fd = fd_find_free(table, 0);
    return fd < 0 ? fd : fd_install_at(table, fd, file, cloexec);
}

int fd_close(struct fd_table *table, int fd)
{
    struct file *file = fd_lookup_any(table, fd);
    if (!file)
        return -EBADF;
    if (table->shared && fd < LEASED_FDS)
        STORE_SHARED(table->shared->leases[fd], 0);
    table->entries[fd] = (struct fd_entry){0};
    table->first_free = MIN(table->first_free, fd);
    if (!(file->flags & O_PATH))
        locks_on_close(file, table);
    file->descriptors--;
    file_put(file);
    return 0;
}
