/* The rarer calls about an address space: advice from outside it, and rearranging a file in it. */
#include <fcntl.h>
#include <linux/capability.h>
#include <sys/mman.h>
#include <sys/uio.h>

#include "sentry/mm/vma.h"
#include "sentry/sys/syscall.h"
#include "sentry/task/capability.h"
#include "sentry/task/pidfd.h"
#include "vfs/core/path.h"

/* Each costs a walk of the process's maps. The call may do fewer than it was given. */
#define ADVISED_RANGES_MAX 16

static int find_by_pidfd(const struct task *t, int fd, struct process **process)
{
    int error = pidfd_process(fd_lookup(t->caller.fds, fd), process);
    return error || (*process)->state != PROCESS_ZOMBIE ? error : -ESRCH;
}

long sys_process_madvise(struct task *t, const union arg *a)
{
    AUTO_IO struct io ranges = {0};
    struct process *process = NULL;
    int error = a[4].u ? -EINVAL : io_guest_vector(&ranges, a[1].ptr, a[2].ul);
    if (error || (error = find_by_pidfd(t, a[0].i, &process)))
        return error;
    if (a[3].i != MADV_COLD && a[3].i != MADV_PAGEOUT && a[3].i != MADV_WILLNEED)
        return -EINVAL;
    if (!process_inspectable(process))
        return -EACCES;
    if (process != t->process && !cred_capable(t->caller.cred, CAP_SYS_NICE))
        return -EPERM;

    /* The hints change only speed, and the host's reclaim is not a guest's to steer. */
    long total = 0;
    for (size_t i = 0; i < MIN(a[2].ul, ADVISED_RANGES_MAX); i++) {
        struct io_segment range;
        if (copy_in(&range, guest_offset(a[1].ptr, i * sizeof range), sizeof range))
            return total ?: -EFAULT;
        if (range.base.raw % PAGE_BYTES)
            return total ?: -EINVAL;
        if (!mm_is_mapped(process->mm, range.base.raw, range.base.raw + range.len))
            return total ?: -ENOMEM;
        total += (long)range.len;
    }
    return total;
}

/* A dying process has been ordered to exit, and is killed if it lingers. Its memory goes with it.
 */
long sys_process_mrelease(struct task *t, const union arg *a)
{
    struct process *process = NULL;
    int error = a[1].u ? -EINVAL : find_by_pidfd(t, a[0].i, &process);
    if (error)
        return error == -ESRCH && t->call.retried ? 0 : error;
    return process->state == PROCESS_DYING ? call_wait(&process->exited, WAIT_ANY) : -EINVAL;
}

/* Finds the first of the adjoining shared mappings, of one file, that cover a range. */
static bool find_shared(const struct mm *mm, uint64_t start, uint64_t end, struct vma *first)
{
    VMA_WALK(walk, mm, start, end);
    for (struct vma vma; vma_next(&walk, &vma); start = vma.end) {
        if (!first->file.dentry)
            *first = vma;
        if (vma.start > start || !vma.file.dentry || vma.file.dentry != first->file.dentry ||
            !vma.shared)
            return false;
    }
    return start >= end;
}

long sys_remap_file_pages(struct task *t, const union arg *a)
{
    uint64_t start = page_down(a[0].ul), len = page_down(a[1].ul), offset;
    struct vma vma = {0};
    if (a[2].ul || start + len <= start || __builtin_mul_overflow(a[3].ul, PAGE_BYTES, &offset) ||
        !find_shared(t->process->mm, start, start + len, &vma))
        return -EINVAL;

    AUTO_FILE struct file *file = NULL;
    int error = dentry_open(vma.file, vma.prot & PROT_WRITE ? O_RDWR : O_RDONLY, &file);
    if (error)
        return error;
    struct order map = {.address = start,
                        .len = len,
                        .prot = vma.prot,
                        .flags = MAP_SHARED | MAP_FIXED,
                        .offset = offset};
    return mm_order_map(t->host, map, file);
}
