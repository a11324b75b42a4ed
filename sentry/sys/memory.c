/*
 * The memory calls that the guest's filter does not let straight through. Most end as an order to
 * make a plainer call of the same kind, since only the host knows what is mapped.
 */
#include <fcntl.h>
#include <linux/membarrier.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

#include "sentry/mm/locked.h"
#include "sentry/mm/vma.h"
#include "sentry/sys/syscall.h"
#include "sentry/task/capability.h"
#include "sentry/writeback/changes.h"
#include "vfs/core/attributes.h"
#include "vfs/core/mount.h"
#include "vfs/tree/memory_file.h"

#define PROT_ACCESS (PROT_READ | PROT_WRITE | PROT_EXEC)
#define PROT_ATOMIC 0x8 /* PROT_SEM, which means nothing on x86 */

#define MAP_FOR_THE_HOST                                                                           \
    (MAP_FIXED | MAP_FIXED_NOREPLACE | MAP_NORESERVE | MAP_STACK | MAP_POPULATE | MAP_32BIT)
#define MAP_KNOWN                                                                                  \
    (MAP_FOR_THE_HOST | MAP_TYPE | MAP_ANONYMOUS | MAP_DENYWRITE | MAP_EXECUTABLE |                \
     MAP_GROWSDOWN | MAP_LOCKED | MAP_NONBLOCK | MAP_HUGETLB)

static bool is_dev_zero(const struct file *file)
{
    const struct inode *inode = file_inode(file);
    return S_ISCHR(inode->mode) && inode->rdev == makedev(1, 5);
}

static int check_file_mapping(const struct file *file, int prot, int flags, uint64_t end)
{
    if (flags & MAP_HUGETLB)
        return -EINVAL;
    if (end > INT64_MAX)
        return -EOVERFLOW;
    if ((flags & MAP_TYPE) == MAP_SHARED_VALIDATE && (flags & ~MAP_KNOWN))
        return -EOPNOTSUPP;
    bool writes = (flags & MAP_SHARED) && (prot & PROT_WRITE);
    if (!file_readable(file) || (writes && !file_writable(file)))
        return -EACCES;
    if ((prot & PROT_EXEC) && S_ISREG(file_inode(file)->mode) && file->mount->no_exec)
        return -EPERM;
    return flags & MAP_GROWSDOWN ? -EINVAL : 0;
}

static uint64_t lock_limit(const struct task *t)
{
    return settings.host_swaps ? 0 : t->process->limits[RLIMIT_MEMLOCK].rlim_cur;
}

long sys_mmap(struct task *t, const union arg *a)
{
    uint64_t len = page_up(a[1].ul);
    uint64_t offset = a[5].ul;
    int prot = a[2].i & PROT_ACCESS;
    int flags = a[3].i;
    int type = flags & MAP_TYPE;
    struct file *file = flags & MAP_ANONYMOUS ? NULL : fd_lookup(t->caller.fds, a[4].i);
    if (offset % PAGE_BYTES)
        return -EINVAL;
    if (!file && !(flags & MAP_ANONYMOUS))
        return -EBADF;
    if (!a[1].ul || !type || type > (file ? MAP_SHARED_VALIDATE : MAP_PRIVATE))
        return -EINVAL;
    if (!len || len > GUEST_ADDRESS_END || (!file && (flags & MAP_HUGETLB)))
        return -ENOMEM;
    if ((flags & MAP_LOCKED) && len > lock_limit(t))
        return lock_limit(t) ? -EAGAIN : -EPERM;
    int error = file ? check_file_mapping(file, prot, flags, MAX(offset, offset + len)) : 0;
    if (error)
        return error;
    if (flags & MAP_LOCKED)
        flags |= MAP_POPULATE;

    int host_flags = (flags & MAP_FOR_THE_HOST) | (flags & MAP_SHARED ? MAP_SHARED : MAP_PRIVATE);
    if (file && !is_dev_zero(file))
        return mm_map(t->host, a[0].ul, len, prot, host_flags, file, offset);
    if (!(flags & MAP_SHARED))
        return mm_map(t->host, a[0].ul, len, prot, host_flags | MAP_ANONYMOUS, NULL, 0);
    if (flags & MAP_GROWSDOWN)
        return -EINVAL;

    /* Shared memory comes only from memfds that the sentry has sized, and the warden counts. */
    AUTO_FILE struct file *memory = NULL;
    long result = memory_file_new("dev/zero", (off_t)len, &memory)
                      ?: mm_map(t->host, a[0].ul, len, prot, host_flags, memory, 0);
    return result == -ENOSPC || result == -EFBIG ? -ENOMEM : result;
}

/* There are no protection keys, so the key must be -1. */
long sys_pkey_mprotect(struct task *t, const union arg *a)
{
    const struct image_layout *layout = &t->process->mm->layout;
    uint64_t start = a[0].ul;
    uint64_t len = a[1].ul;
    if (a[3].i != -1 || start % PAGE_BYTES ||
        (a[2].ul & ~(uint64_t)(PROT_ACCESS | PROT_ATOMIC | PROT_GROWSDOWN)))
        return -EINVAL;
    if (a[2].i & PROT_GROWSDOWN) {
        if (start < layout->stack_bottom || start >= layout->stack.top)
            return -EINVAL;
        len += start - layout->stack_bottom;
        start = layout->stack_bottom;
    }
    return mm_host_call(t->host, SYS_mprotect, start, len, a[2].i & PROT_ACCESS);
}

/* Only flags that the filter does not know come here. */
long sys_mremap(struct task *t, const union arg *a)
{
    return -EINVAL;
}

/* The call's result becomes 0 if the whole range is mapped, and otherwise -ENOMEM. */
static long require_mapped(struct task *t, uint64_t start, uint64_t len)
{
    if (!guest_range_valid((guest_ptr){start}, len))
        return -ENOMEM;
    if (locked_at_most(t->process->mm, start, start + len)) /* whose marks any advice would wipe */
        return mm_is_mapped(t->process->mm, start, start + len) ? 0 : -ENOMEM;
    return mm_host_call(t->host, SYS_madvise, start, len, MADV_NORMAL);
}

static long populate(struct task *t, uint64_t start, uint64_t len, int prot)
{
    long result = require_mapped(t, start, len);
    if (!result)
        host_order(t->host, (struct order){.kind = ORDER_POPULATE,
                                           .address = start,
                                           .len = len,
                                           .prot = prot,
                                           .flags = -EINVAL});
    return result;
}

/* Punches a hole in the file behind each mapping in a range. */
static int remove_backing(const struct mm *mm, uint64_t start, uint64_t len)
{
    uint64_t end = start + len, found = 0;
    VMA_WALK(walk, mm, start, end, .detailed = true);
    for (struct vma vma; len && vma_next(&walk, &vma);) {
        uint64_t from = MAX(start, vma.start), to = MIN(end, vma.end);
        if (!vma.file.dentry)
            return -EINVAL;
        if (!vma_has_flag(&vma, " sh ")) /* shared, and may be written */
            return -EACCES;
        int error = dentry_allocate(vma.file.dentry, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                                    (off_t)(vma.offset + from - vma.start), (off_t)(to - from));
        if (error)
            return error;
        found += to - from;
    }
    return walk.error ?: found < len ? -ENOMEM : 0;
}

long sys_madvise(struct task *t, const union arg *a)
{
    uint64_t len = page_up(a[1].ul);
    if (a[0].ul % PAGE_BYTES || len < a[1].ul || a[0].ul + len < a[0].ul)
        return -EINVAL;
    switch (a[2].i) {
    case MADV_DONTNEED_LOCKED:
        return mm_host_call(t->host, SYS_madvise, a[0].ul, len, MADV_DONTNEED);
    case MADV_DONTDUMP: /* there are no core dumps */
    case MADV_DODUMP:
    case MADV_COLD:
    case MADV_PAGEOUT:
        return require_mapped(t, a[0].ul, len);
    case MADV_POPULATE_READ:
    case MADV_POPULATE_WRITE:
        return populate(t, a[0].ul, a[1].ul, a[2].i == MADV_POPULATE_READ ? PROT_READ : PROT_WRITE);
    case MADV_REMOVE:
        return remove_backing(t->process->mm, a[0].ul, len);
    case MADV_HWPOISON:
        return -EPERM;
    default:
        return -EINVAL;
    }
}

/* A shared mapping is the file's own memory, so there is never anything to write back. */
long sys_msync(struct task *t, const union arg *a)
{
    int flags = a[2].i;
    if ((flags & ~(MS_ASYNC | MS_SYNC | MS_INVALIDATE)) || a[0].ul % PAGE_BYTES ||
        ((flags & MS_ASYNC) && (flags & MS_SYNC)))
        return -EINVAL;
    if ((flags & MS_INVALIDATE) && locked_bytes(t->process->mm, a[0].ul, a[0].ul + a[1].ul))
        return -EBUSY;
    mm_note_stores(t->process->mm, a[0].ul, a[0].ul + a[1].ul);
    long error = require_mapped(t, a[0].ul, a[1].ul) ?: call_check_answers();
    return error || !(flags & MS_SYNC) ? error : changes_sync(true);
}

long sys_mincore(struct task *t, const union arg *a)
{
    char resident[PAGE_BYTES];
    if (a[0].ul % PAGE_BYTES)
        return -EINVAL;
    if (!guest_range_valid(a[0].ptr, a[1].ul))
        return -ENOMEM;
    uint64_t pages = page_up(a[1].ul) / PAGE_BYTES;
    if (pages > 64 * MIB)
        return -ENOMEM;
    memset(resident, 1, sizeof resident);
    for (uint64_t done = 0; done < pages; done += sizeof resident) {
        if (copy_out(guest_offset(a[2].ptr, done), resident, MIN(pages - done, sizeof resident)))
            return -EFAULT;
    }
    return require_mapped(t, a[0].ul, a[1].ul);
}

long sys_membarrier(struct task *t, const union arg *a)
{
    const int offered =
        MEMBARRIER_CMD_PRIVATE_EXPEDITED | MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED;
    int command = a[0].i;
    if (a[1].u || (command & ~offered) || command == offered)
        return -EINVAL;
    return command == MEMBARRIER_CMD_QUERY ? offered
                                           : mm_host_call(t->host, SYS_membarrier, command, 0, 0);
}

/* Moves one piece between two processes. Returns the count, or -EFAULT. */
static long move_piece(struct mm *mm, struct io *local, struct io *remote, bool writing)
{
    char piece[16 * KIB];
    struct guest_memory *theirs = &(struct guest_memory){.host_pid = mm->host.pid};
    struct guest_memory *own = guest_select(NULL);
    size_t len = MIN(MIN(local->left, remote->left), sizeof piece);

    guest_select(writing ? own : theirs);
    long count = io_get(writing ? local : remote, piece, len);
    guest_select(writing ? theirs : own);
    if (count > 0)
        count = io_put(writing ? remote : local, piece, count);
    guest_select(own);
    return count;
}

long sys_process_vm_readv(struct task *t, const union arg *a)
{
    AUTO_IO struct io local = {0}, remote = {0};
    int error = a[5].ul ? -EINVAL : io_guest_vector(&local, a[1].ptr, a[2].ul);
    if (error || !local.left)
        return error;
    error = io_guest_vector(&remote, a[3].ptr, a[4].ul);
    if (error || !remote.left)
        return error;
    const struct process *process = process_of_id(a[0].i);
    if (!process || !process->mm)
        return a[0].i == INIT_PID ? -EPERM : -ESRCH;
    if (!process_inspectable(process))
        return -EPERM;

    long total = 0;
    while (local.left && remote.left && local.done == remote.done) {
        long count = move_piece(process->mm, &local, &remote, t->nr == SYS_process_vm_writev);
        if (count < 0)
            return total ?: count;
        total += count;
    }
    return total;
}

static int read_range(const union arg *a, struct range *out)
{
    out->start = page_down(a[0].ul);
    out->end = out->start + page_up(a[1].ul + a[0].ul % PAGE_BYTES);
    if (out->end < out->start)
        return -EINVAL;
    return out->end > GUEST_ADDRESS_END && out->end > out->start ? -ENOMEM : 0;
}

long sys_mlock2(struct task *t, const union arg *a)
{
    struct range range;
    if (a[2].u & ~MLOCK_ONFAULT)
        return -EINVAL;
    if (!lock_limit(t))
        return -EPERM;
    return read_range(a, &range) ?: locked_add(t->host, range, !a[2].u, lock_limit(t));
}

long sys_mlockall(struct task *t, const union arg *a)
{
    int flags = a[0].i;
    if ((flags & ~(MCL_CURRENT | MCL_FUTURE | MCL_ONFAULT)) || !(flags & ~MCL_ONFAULT))
        return -EINVAL;
    if (!lock_limit(t))
        return -EPERM;
    return flags & MCL_CURRENT ? locked_add_all(t->host, !(flags & MCL_ONFAULT), lock_limit(t)) : 0;
}

long sys_munlock(struct task *t, const union arg *a)
{
    struct range range;
    int error = read_range(a, &range);
    if (error)
        return error;
    locked_forget(t->process->mm, range.start, range.end);
    return mm_host_call(t->host, SYS_madvise, range.start, range.end - range.start, MADV_NORMAL);
}

long sys_munlockall(struct task *t, const union arg *a)
{
    locked_forget(t->process->mm, EVERY_ADDRESS);
    return 0;
}
