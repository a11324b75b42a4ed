/*
 * System V shared memory. A segment is a file in memory. The sentry sees neither where the host
 * puts a mapping nor munmap, so it counts attachments as they are made, and asks the host for the
 * truth when a call depends on it.
 */
#include <linux/capability.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/shm.h>

#include "abi/warden/client.h"
#include "base/account.h"
#include "base/heap.h"
#include "sentry/ipc/handlers.h"
#include "sentry/ipc/object.h"
#include "sentry/ipc/sysv.h"
#include "sentry/mm/vma.h"
#include "vfs/data/quota.h"
#include "vfs/tree/memory_file.h"
#include <sys/syscall.h>

struct shm_segment {
    struct ipc_object object;
    struct file *file;
};

/* All of one process's mappings of one segment. */
struct attachment {
    struct list link;
    struct shm_segment *segment;
    uint64_t count;
};

static struct ipc_registry segments;

static struct shm_segment *segment_of(const struct ipc_object *object)
{
    return container_of(object, struct shm_segment, object);
}

static int segment_create(key_t key, uint64_t size, struct ipc_object **out)
{
    if (!size || size > INT64_MAX - PAGE_BYTES)
        return -EINVAL;
    if (size > account_limit(ACCOUNT_MEMORY))
        return -ENOMEM;
    AUTO_FREE struct shm_segment *segment = heap_new(struct shm_segment);
    if (!segment)
        return -ENOMEM;
    char name[sizeof "SYSV00000000"];
    snprintf(name, sizeof name, "SYSV%08x", (unsigned)key);
    int error = memory_file_new(name, (off_t)page_up(size), &segment->file);
    if (error)
        return error;
    segment->object.status.shm.shm_segsz = size;
    segment->object.status.shm.shm_cpid = caller->ids->pid;
    segment->object.changed = &segment->object.status.shm.shm_ctime;
    *out = &TAKE(segment)->object;
    return 0;
}

static void free_if_finished(struct ipc_object *object)
{
    if (object->status.shm.shm_nattch || !(object->status.perm.mode & SHM_DEST))
        return;
    file_put(segment_of(object)->file);
    ipc_free(&segments, object);
}

static void segment_remove(struct ipc_object *object)
{
    ipc_forget_key(&segments, object);
    object->status.perm.mode |= SHM_DEST;
    free_if_finished(object);
}

/* Zero frees the attachment, and perhaps its segment. */
static void set_count(const struct process *process, struct attachment *attachment, uint64_t count)
{
    struct ipc_object *object = &attachment->segment->object;
    struct shmid_ds *status = &object->status.shm;
    if (count != attachment->count) {
        *(count > attachment->count ? &status->shm_atime : &status->shm_dtime) = ipc_time();
        status->shm_lpid = process->ids.pid;
    }
    status->shm_nattch += count - attachment->count;
    attachment->count = count;
    if (count)
        return;
    list_remove(&attachment->link);
    heap_free(attachment);
    free_if_finished(object);
}

static struct attachment *find_attachment(const struct process *process, const struct dentry *file)
{
    list_for_each(attachment, &process->shm_attachments, struct attachment, link) {
        if (attachment->segment->file->dentry == file)
            return attachment;
    }
    return NULL;
}

static struct attachment *new_attachment(struct process *process, struct shm_segment *segment)
{
    struct attachment *attachment = heap_new(struct attachment);
    if (attachment) {
        attachment->segment = segment;
        list_append(&process->shm_attachments, &attachment->link);
    }
    return attachment;
}

int shm_inherit(struct process *child, const struct process *parent)
{
    list_for_each(original, &parent->shm_attachments, struct attachment, link) {
        struct attachment *copy = new_attachment(child, original->segment);
        if (!copy)
            return -ENOMEM;
        set_count(parent, copy, original->count);
    }
    return 0;
}

void shm_detach_all(struct process *process)
{
    list_for_each(attachment, &process->shm_attachments, struct attachment, link)
        set_count(process, attachment, 0);
}

/* Of those that nothing has attached and that `user` had last, the one in the highest slot. */
static struct ipc_object *last_left_by(pid_t user)
{
    struct ipc_object *last = NULL;
    for (struct ipc_object *object = NULL; (object = ipc_next(&segments, object));) {
        if (!object->status.shm.shm_nattch && object->status.shm.shm_lpid == user)
            last = object;
    }
    return last;
}

void shm_shed(pid_t victim)
{
    uint64_t wanted = account_limit(ACCOUNT_MEMORY) / 16;
    size_t count = 0;
    if (quota_memory_room() > wanted / 2)
        return;
    for (struct ipc_object *left; quota_memory_room() < wanted && (left = last_left_by(victim));) {
        segment_remove(left);
        count++;
    }
    if (count)
        warden_notice("out of memory: removed %zu of the System V segments that process %d left",
                      count, victim);
}

/* Notices mappings of a segment that munmap removed, which may be the end of it. */
static void recount(const struct process *process, int id)
{
    struct ipc_object *object;
    if (ipc_find(&segments, id, 0, &object))
        return;
    const struct dentry *file = segment_of(object)->file->dentry;
    struct attachment *attachment = find_attachment(process, file);
    if (!attachment)
        return;
    uint64_t count = 0;
    VMA_WALK(walk, process->mm, EVERY_ADDRESS);
    for (struct vma vma; vma_next(&walk, &vma);)
        count += vma.file.dentry == file;
    if (!walk.error && process->mm->mapped_at < call_since() && count < attachment->count)
        set_count(process, attachment, count);
}

long sys_shmget(struct task *t, const union arg *a)
{
    return a[2].i & SHM_HUGETLB ? -EPERM : ipc_get(&segments, a[0].i, a[1].ul, a[2].i);
}

static bool range_is_free(const struct process *process, uint64_t start, uint64_t len)
{
    VMA_WALK(walk, process->mm, start, start + len);
    return start + len >= start && !vma_next(&walk, &(struct vma){0}) && !walk.error;
}

long sys_shmat(struct task *t, const union arg *a)
{
    int flags = a[2].i;
    uint64_t address = flags & SHM_RND ? page_down(a[1].ul) : a[1].ul;
    if (address % PAGE_BYTES || (!address && (flags & SHM_REMAP)))
        return -EINVAL;
    bool writes = !(flags & SHM_RDONLY), executes = flags & SHM_EXEC;
    int prot = PROT_READ | (writes ? PROT_WRITE : 0) | (executes ? PROT_EXEC : 0);
    int access = IPC_READ | (writes ? IPC_WRITE : 0) | (executes ? IPC_EXECUTE : 0);
    struct ipc_object *object;
    int error = ipc_find(&segments, a[0].i, access, &object);
    if (error)
        return error;

    struct shm_segment *segment = segment_of(object);
    uint64_t len = page_up(object->size);
    if (address && !(flags & SHM_REMAP) && !range_is_free(t->process, address, len))
        return -EINVAL;
    struct attachment *attachment =
        find_attachment(t->process, segment->file->dentry) ?: new_attachment(t->process, segment);
    if (!attachment)
        return -ENOMEM;
    int placement = flags & SHM_REMAP ? MAP_FIXED : MAP_FIXED_NOREPLACE;
    struct file *file = segment->file;
    file->flags = (file->flags & ~O_ACCMODE) | (writes ? O_RDWR : O_RDONLY); /* for this mapping */
    long result =
        mm_map(t->host, address, len, prot, MAP_SHARED | (address ? placement : 0), file, 0);
    file->flags = (file->flags & ~O_ACCMODE) | O_RDWR;
    set_count(t->process, attachment, attachment->count + (result >= 0));
    return result;
}

long sys_shmdt(struct task *t, const union arg *a)
{
    if (list_empty(&t->process->shm_attachments) || a[0].ul % PAGE_BYTES)
        return -EINVAL;

    /* mprotect may have split the attachment into adjoining pieces. */
    struct attachment *attachment = NULL;
    uint64_t start = 0, end = 0;
    VMA_WALK(walk, t->process->mm, EVERY_ADDRESS);
    for (struct vma piece; vma_next(&walk, &piece);) {
        if (!piece.file.dentry || piece.start - piece.offset != a[0].ul)
            continue;
        if (!attachment) {
            attachment = find_attachment(t->process, piece.file.dentry);
            start = piece.start;
            end = piece.end;
        } else if (piece.start == end && piece.file.dentry == attachment->segment->file->dentry) {
            end = piece.end;
        }
    }
    if (!attachment)
        return -EINVAL;
    set_count(t->process, attachment, attachment->count - 1);
    return mm_host_call(t->host, SYS_munmap, start, end - start, 0);
}

static int report_info(bool totals, guest_ptr to)
{
    static const struct shminfo limits = {
        .shmmax = SHM_BYTES_MAX,
        .shmmin = 1,
        .shmmni = SHM_SEGMENTS_MAX,
        .shmseg = SHM_SEGMENTS_MAX,
        .shmall = SHM_BYTES_MAX,
    };
    struct shm_info info;

    if (!totals)
        return copy_out(to, &limits, sizeof limits);
    memset(&info, 0, sizeof info);
    info.used_ids = segments.count;
    for (const struct ipc_object *object = NULL; (object = ipc_next(&segments, object));)
        info.shm_tot += page_up(object->size) / PAGE_BYTES;
    info.shm_rss = info.shm_tot;
    return copy_out(to, &info, sizeof info);
}

static struct ipc_registry segments = {
    .slots = (struct ipc_object *[SHM_SEGMENTS_MAX]){0},
    .capacity = SHM_SEGMENTS_MAX,
    .stat_command = SHM_STAT,
    .status_bytes = sizeof(struct shmid_ds),
    .create = segment_create,
    .put_info = report_info,
    .remove = segment_remove,
};

long sys_shmctl(struct task *t, const union arg *a)
{
    int id = a[0].i, command = a[1].i;

    t->call.retried = false; /* it waits for no segment, so one that is gone gives EINVAL */
    if (command == IPC_STAT)
        recount(t->process, id);
    if (command != SHM_LOCK && command != SHM_UNLOCK)
        return ipc_control(&segments, id, command, a[2].ptr);

    struct ipc_object *object;
    rlim_t limit = t->process->limits[RLIMIT_MEMLOCK].rlim_cur;
    int error = ipc_find_owned(&segments, id, &object);
    if (error)
        return error;
    if (command == SHM_LOCK && object->size > limit && !cred_capable(t->caller.cred, CAP_IPC_LOCK))
        return limit ? -ENOMEM : -EPERM;
    object->status.perm.mode &= ~SHM_LOCKED;
    object->status.perm.mode |= command == SHM_LOCK ? SHM_LOCKED : 0;
    return 0;
}

void shm_show(struct text *out)
{
    text_printf(out, "%10s %10s %5s %21s %5s %5s %6s %5s %5s %5s %5s %10s %10s %10s %21s %21s\n",
                "key", "shmid", "perms", "size", "cpid", "lpid", "nattch", "uid", "gid", "cuid",
                "cgid", "atime", "dtime", "ctime", "rss", "swap");
    for (const struct ipc_object *object = NULL; (object = ipc_next(&segments, object));) {
        const struct shmid_ds *status = &object->status.shm;
        ipc_show_name(object, out);
        text_printf(out, " %21lu %5d %5d  %5lu", status->shm_segsz, status->shm_cpid,
                    status->shm_lpid, status->shm_nattch);
        ipc_show_owners(object, out);
        text_printf(out, " %10ld %10ld %10ld %21lu %21d\n", status->shm_atime, status->shm_dtime,
                    status->shm_ctime, page_up(status->shm_segsz), 0);
    }
}
