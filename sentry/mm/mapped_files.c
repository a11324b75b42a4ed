#include "sentry/mm/mapped_files.h"

#include <errno.h>
#include <string.h>

#include "base/heap.h"
#include "loader/program/patches.h"
#include "sentry/mm/vma.h"
#include "vfs/overlay/node.h"

/* What listing a file weighs, beside the memory that this keeps alive. */
#define FILE_WEIGHT      (256 * KIB)
#define MEMFD_WEIGHT_MAX (256 * MIB)
#define UNCHECKED_WEIGHT (32 * MIB)

#define files_for_each(file, mapped) list_for_each(file, &(mapped)->files, struct mapped_file, link)

struct mapped_file {
    struct list link;
    uint64_t backing_id, weight;
    dev_t host_dev;
    ino_t host_ino;
    struct path path;
    bool on_host, spilled;
    bool shares_host;  /* it has a HOLD_SHARED too */
    nanos seen;        /* when it was last known that it might be mapped */
    size_t span_count; /* not 0 if the backing is the file's rewritten image */
    struct patch_span spans[PATCH_SPAN_MAX];
};

/* Adds a copy of `model`. */
static struct mapped_file *add(struct mapped_files *mapped, const struct mapped_file *model)
{
    struct mapped_file *file = heap_new(struct mapped_file);
    if (!file)
        return NULL;
    *file = *model;
    file->seen = time_now();
    list_append(&mapped->files, &file->link);
    mapped->weight += file->weight;
    dentry_hold(file->path.dentry, HOLD_MAPPED);
    if (file->shares_host)
        dentry_hold(file->path.dentry, HOLD_SHARED);
    return file;
}

static void unshare_host(struct mapped_file *file)
{
    if (file->shares_host)
        dentry_unhold(file->path.dentry, HOLD_SHARED);
    file->shares_host = false;
}

static void drop(struct mapped_files *mapped, struct mapped_file *file)
{
    list_remove(&file->link);
    mapped->weight -= file->weight;
    unshare_host(file);
    dentry_unhold(file->path.dentry, HOLD_MAPPED);
    heap_free(file);
}

int mapped_files_copy(struct mapped_files *copy, const struct mapped_files *mapped)
{
    copy->weight_kept = mapped->weight_kept;
    files_for_each(file, mapped) {
        if (!add(copy, file))
            return -ENOMEM;
    }
    return 0;
}

void mapped_files_release(struct mapped_files *mapped)
{
    files_for_each(file, mapped)
        drop(mapped, file);
    wait_queue_close(&mapped->checked);
}

static struct mapped_file *find_or_add(struct mapped_files *mapped, struct path path,
                                       const struct backing *backing)
{
    struct stat host;

    files_for_each(file, mapped) {
        if (file->backing_id == backing->id)
            return file;
    }
    if (fstat(backing->fd, &host) < 0)
        return NULL;
    uint64_t kept_alive = backing->on_host ? 0 : MIN((uint64_t)host.st_size, MEMFD_WEIGHT_MAX);
    return add(mapped, &(struct mapped_file){.backing_id = backing->id,
                                             .weight = FILE_WEIGHT + kept_alive,
                                             .host_dev = host.st_dev,
                                             .host_ino = host.st_ino,
                                             .path = path,
                                             .on_host = backing->on_host,
                                             .spilled = backing->spilled});
}

int mapped_files_add(struct mapped_files *mapped, struct path path, const struct backing *backing,
                     const struct patches *patches, bool shared)
{
    struct mapped_file *entry = find_or_add(mapped, path, backing);
    if (!entry)
        return -ENOMEM;
    entry->seen = time_now();
    for (; patches && entry->span_count < patches->header.span_count; entry->span_count++)
        entry->spans[entry->span_count] = patches->header.spans[entry->span_count];
    if (shared && backing->on_host && !entry->shares_host) {
        entry->shares_host = true;
        dentry_hold(entry->path.dentry, HOLD_SHARED);
    }
    return 0;
}

static bool offset_in_original(const struct mapped_file *file, uint64_t *offset)
{
    for (size_t i = 0; i < file->span_count; i++) {
        uint64_t within = *offset - file->spans[i].image_offset;
        if (within < file->spans[i].len) {
            *offset = file->spans[i].file_offset + within;
            return true;
        }
    }
    return !file->span_count;
}

/* One inode may be listed several times. On btrfs and overlayfs, /proc shows another device. */
static const struct mapped_file *see(const struct mapped_files *mapped, dev_t dev, ino_t ino)
{
    const struct mapped_file *exact = NULL, *likely = NULL;
    files_for_each(file, mapped) {
        if (file->host_ino != ino || (file->host_dev != dev && !file->on_host && !file->spilled))
            continue;
        file->seen = time_now();
        *(file->host_dev == dev ? &exact : &likely) = file;
    }
    return exact ?: likely;
}

struct path mapped_files_find(const struct mapped_files *mapped, dev_t host_dev, ino_t host_ino,
                              uint64_t *offset, bool *on_host)
{
    const struct mapped_file *file = see(mapped, host_dev, host_ino);
    *on_host = file && file->on_host;
    return file && offset_in_original(file, offset) ? file->path : (struct path){0};
}

bool node_is(const struct node *node, const void *context)
{
    return node == context;
}

bool mapped_files_have_name(const struct mapped_files *mapped, const char *part)
{
    files_for_each(file, mapped) {
        if (strstr(file->path.dentry->name, part))
            return true;
    }
    return false;
}

bool mapped_files_any(const struct mapped_files *mapped, bool shared, node_test *test,
                      const void *context)
{
    files_for_each(file, mapped) {
        const struct node *node = dentry_node(file->path.dentry);
        if (node && (!shared || file->shares_host) && test(node, context))
            return true;
    }
    return false;
}

void mapped_files_unshare(struct mapped_files *mapped)
{
    files_for_each(file, mapped) {
        if (file->shares_host && dentry_node(file->path.dentry)->contents.copied)
            unshare_host(file);
    }
}

/* A walk marks the files that the host shows. False if it has not shown any. */
static bool see_all(const struct mm *mm, unsigned reading)
{
    VMA_WALK(walk, mm, EVERY_ADDRESS, .reading = reading);
    for (struct vma vma; vma_next(&walk, &vma);)
        continue;
    return !walk.error;
}

static bool all_seen(const struct mapped_files *mapped, nanos since)
{
    files_for_each(file, mapped) {
        if (file->seen < since)
            return false;
    }
    return true;
}

/* Keeps whatever has been seen, or mapped, since the call began to ask. */
static int check(struct call *call)
{
    struct mm *mm = container_of(call, struct mm, checking);
    struct mapped_files *mapped = &mm->files;
    nanos since = call_since();
    bool known = !mm->host.halting; /* what it is being given instead is not among any orders */

    /* A file that a thread is about to map may be missing from the host's list. */
    files_for_each(file, mapped) {
        if (fd_cache_pins(&mm->host, file->backing_id))
            file->seen = time_now();
    }
    /* So may one that mremap moves while the list is read. */
    for (unsigned reading = 0; known && reading < 2 && !all_seen(mapped, since); reading++)
        known = see_all(mm, reading);

    files_for_each(file, mapped) {
        if (known && file->seen < since)
            drop(mapped, file);
    }
    mapped->weight_kept = mapped->weight;
    if (call_check_answers())
        return -EWAIT_UNINTERRUPTIBLE;
    mapped->checked_at = since;
    wait_wake(&mapped->checked, WAIT_ANY);
    return 0;
}

/* One at a time, and shared by all who wait, so that the warden's channel never fills. */
int mapped_files_check(node_test *test, const void *context)
{
    nanos since = call_since();

    mm_for_each(mm) {
        while (mm->files.checked_at < since && mapped_files_any(&mm->files, false, test, context)) {
            if (!current_call)
                check(&mm->checking);
            else if (call_run(&mm->checking, check))
                return call_wait_uninterruptible(&mm->files.checked);
        }
    }
    return 0;
}

bool mapped_files_check_grown(struct mm *mm)
{
    bool grown = mm->files.weight >= 2 * mm->files.weight_kept + UNCHECKED_WEIGHT;
    if (grown)
        call_run(&mm->checking, check);
    return grown;
}

static bool is_only_mapped(const struct node *node, const void *context)
{
    return node->contents.copied && !node->inode.nlink && !node->inode.open_files;
}

int mapped_files_reclaim(void)
{
    return mapped_files_check(is_only_mapped, NULL);
}
