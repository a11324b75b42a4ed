#include "vfs/writeback/shared_git.h"

#include <string.h>
#include <unistd.h>

#include "base/heap.h"
#include "vfs/core/version.h"
#include "vfs/hidden/committed.h"
#include "vfs/overlay/contents.h"
#include "vfs/overlay/directory.h"
#include "vfs/overlay/identity.h"
#include "vfs/writeback/basis.h"
#include "vfs/writeback/writeback.h"

/* By a file that the host has in it. */
static bool is_git_directory(struct host_file *dir)
{
    return host_probe(dir, "HEAD", NULL) == 0;
}

bool git_is_store(const struct dentry *dir)
{
    const struct overlay *overlay = node_overlay(dentry_node(dir));

    if (!overlay->writeback->merges || overlay->writeback->exporting)
        return false;
    for (; !dir->is_root; dir = dir->parent)
        if ((strcmp(dir->name, "objects") == 0 || strcmp(dir->name, "refs") == 0) &&
            is_git_directory(dentry_node(dir->parent)->host))
            return identity_is_in_place(dir);
    return false;
}

bool git_lift_whiteout(struct dentry *whiteout)
{
    struct departure *departure = writeback_departure(whiteout);
    struct stat st;

    /* A ref that the guest has moved must not be overshadowed by the host's. */
    if ((departure && !departure->ctime) ||
        host_probe(dentry_node(whiteout->parent)->host, whiteout->name, &st))
        return false;
    if (departure && departure->ctime == timespec_to_nanos(st.st_ctim))
        return false;
    if (departure && !S_ISDIR(st.st_mode))
        departure_free(departure);
    directory_yield(whiteout);
    return true;
}

void git_restore_whiteouts(struct dentry *dir)
{
    struct departure *departure = dir->original ? writeback_departure(dir) : NULL;

    if (!departure || !git_is_store(dir) || directory_complete(dir))
        return;
    departure_free(departure);
    for (struct dentry *entry = directory_next(dir, NULL), *next; entry; entry = next) {
        next = directory_next(dir, entry);
        if (!entry->precious && writeback_departure(entry))
            directory_white_out(dir, entry->name);
    }
}

/* Its bytes, if they are still those of this version and not too many; to be freed. */
static char *read_host(struct host_file *file)
{
    bool fits = (uint64_t)file->size <= MIN(CHANGE_WAS_MAX, quota_memory_room() / 4);
    AUTO_FREE char *bytes = fits ? heap_alloc(file->size + 1) : NULL;
    file_stamp stamp = file->stamp;
    int fd = bytes ? host_descriptor(file) : -1;

    return fd >= 0 && file->stamp == stamp && pread(fd, bytes, file->size + 1, 0) == file->size
               ? TAKE(bytes)
               : NULL;
}

/* Its time stays, since git doubts the stat data of any file that is as new as the index. */
static bool rewrite(struct node *node, char *bytes, size_t size)
{
    struct io from = io_local(bytes, size);

    inode_outdate(&node->inode, ASPECT_ATTRIBUTES);
    return contents_reserve(node, 0, (off_t)size) == 0 &&
           contents_write(node, &from, 0, size) == (long)size &&
           contents_resize(node, (off_t)size) == 0;
}

static int merge_index(struct node *node, struct departure *departure, struct host_file *host)
{
    struct overlay *overlay = node_overlay(node);
    const struct basis *base = basis_find(overlay, departure->path, departure->seen);
    size_t size = node->inode.size;
    AUTO_FREE char *hosts = base && base->bytes && size <= CHANGE_WAS_MAX ? read_host(host) : NULL;
    AUTO_FREE char *guests = hosts ? basis_read(node) : NULL;

    if (!guests)
        return 0;

    struct committed merged = {0};
    int error = committed_update_index(
        (struct iovec[]){{(char *)base->bytes, base->size}, {hosts, host->size}, {guests, size}},
        &merged);

    if (merged.kind == COMMITTED_FILE && rewrite(node, merged.bytes, merged.size)) {
        departure->seen = host->stamp;
        basis_replace(overlay, departure->path, host->stamp, TAKE(hosts), host->size);
    }
    heap_free(merged.bytes);
    return error;
}

/* An empty one may have been made by this very call, which must then not run again. */
int git_update_index(struct dentry *entry)
{
    struct node *node = dentry_node(entry);

    if (likely(entry->original || !entry->covers_host || strcmp(entry->name, "index") != 0) ||
        !writeback_of(node)->merges || node->host || node->inode.open_files || !node->inode.size ||
        node->contents.mappers || !entry->entered || !identity_is_in_place(entry->parent))
        return 0;

    struct departure *departure = writeback_departure(entry);
    AUTO_HOST struct host_file *host = departure ? writeback_find_on_host(entry) : NULL;

    if (!host || !S_ISREG(host->type) || host->stamp == departure->seen ||
        !is_git_directory(host->parent))
        return 0;
    return merge_index(node, departure, host);
}
