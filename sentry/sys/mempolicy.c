/* NUMA policy on a machine of one node, where every valid policy places every page alike. */
#include <linux/capability.h>
#include <linux/mempolicy.h>

#include "sentry/mm/vma.h"
#include "sentry/sys/syscall.h"
#include "sentry/task/capability.h"

#define MOVED_PAGES_MAX 65536 /* bounds the time that one call can take */
#define NODE_BITS_MAX   (PAGE_BYTES * 8)
#define POLICY_FLAGS    (MPOL_F_STATIC_NODES | MPOL_F_RELATIVE_NODES | MPOL_F_NUMA_BALANCING)

enum nodes {
    NO_NODES,
    ONLY_ABSENT_NODES,
    OUR_NODE,
};

/* Returns an `enum nodes`. By an old slip in Linux, the mask has one bit fewer than `count`. */
static int read_nodes(guest_ptr mask, uint64_t count)
{
    uint64_t words[NODE_BITS_MAX / 64] = {0}, bits = count - 1, any = 0;
    if (!bits || !mask.raw)
        return NO_NODES;
    if (bits > NODE_BITS_MAX)
        return -EINVAL;
    if (copy_in(words, mask, align_up(bits, 64) / 8))
        return -EFAULT;
    if (bits % 64)
        words[bits / 64] &= ((uint64_t)1 << (bits % 64)) - 1;
    for (size_t i = 0; i < ARRAY_SIZE(words); i++)
        any |= words[i];
    if (words[0] & 1)
        return OUR_NODE;
    return any ? ONLY_ABSENT_NODES : NO_NODES;
}

/* Returns the policy as get_mempolicy would report it. */
static int read_policy(int policy, guest_ptr mask, uint64_t count)
{
    int flags = policy & POLICY_FLAGS, mode = policy & ~POLICY_FLAGS;
    if (mode < 0 || mode > MPOL_PREFERRED_MANY ||
        ((flags & MPOL_F_STATIC_NODES) && (flags & MPOL_F_RELATIVE_NODES)) ||
        ((flags & MPOL_F_NUMA_BALANCING) && mode != MPOL_BIND))
        return -EINVAL;
    int nodes = read_nodes(mask, count);
    if (nodes < 0)
        return nodes;

    if (mode == MPOL_DEFAULT)
        return nodes == NO_NODES ? MPOL_DEFAULT : -EINVAL;
    if (mode == MPOL_LOCAL || (mode == MPOL_PREFERRED && nodes == NO_NODES))
        return nodes == NO_NODES && !flags ? MPOL_LOCAL : -EINVAL;
    return nodes == OUR_NODE ? policy : -EINVAL;
}

long sys_set_mempolicy(struct task *t, const union arg *a)
{
    int policy = read_policy(a[0].i, a[1].ptr, a[2].ul);
    if (policy < 0)
        return policy;
    t->schedule.memory_policy = policy;
    return 0;
}

static bool mapped(const struct task *t, guest_ptr address)
{
    char byte;
    return mm_read(t->process->mm, &byte, address, 1) == 1;
}

long sys_get_mempolicy(struct task *t, const union arg *a)
{
    uint64_t flags = a[4].ul;
    if ((a[1].ptr.raw && !a[2].ul) ||
        (flags != MPOL_F_MEMS_ALLOWED && (flags & ~(uint64_t)(MPOL_F_NODE | MPOL_F_ADDR))) ||
        (a[3].ul && !(flags & (MPOL_F_ADDR | MPOL_F_MEMS_ALLOWED))))
        return -EINVAL;
    if ((flags & MPOL_F_ADDR) && !mapped(t, a[3].ptr))
        return -EFAULT;

    bool of_thread = !(flags & (MPOL_F_ADDR | MPOL_F_MEMS_ALLOWED));
    int policy = of_thread ? t->schedule.memory_policy : MPOL_DEFAULT;
    int mode = policy & ~POLICY_FLAGS;
    if (flags == MPOL_F_NODE && mode != MPOL_INTERLEAVE)
        return -EINVAL;
    int answer = flags & MPOL_F_NODE ? 0 : policy;
    if (copy_optional_out(a[0].ptr, &answer, sizeof answer))
        return -EFAULT;
    if (a[1].ptr.raw && a[2].ul - 1 > NODE_BITS_MAX)
        return -EINVAL;
    bool our_node = flags == MPOL_F_MEMS_ALLOWED || (mode != MPOL_DEFAULT && mode != MPOL_LOCAL);
    uint64_t words[NODE_BITS_MAX / 64] = {our_node};
    return copy_optional_out(a[1].ptr, words, align_up(a[2].ul - 1, 64) / 8);
}

static int check_move_flags(const struct task *t, unsigned flags, unsigned known)
{
    if (flags & ~known)
        return -EINVAL;
    return (flags & MPOL_MF_MOVE_ALL) && !cred_capable(t->caller.cred, CAP_SYS_NICE) ? -EPERM : 0;
}

long sys_mbind(struct task *t, const union arg *a)
{
    int policy = read_policy(a[2].i, a[3].ptr, a[4].ul);
    if (policy < 0)
        return policy;
    int error = check_move_flags(t, a[5].u, MPOL_MF_STRICT | MPOL_MF_MOVE | MPOL_MF_MOVE_ALL);
    if (error)
        return error;
    uint64_t end = a[0].ul + page_up(a[1].ul);
    if (a[0].ul % PAGE_BYTES || end < a[0].ul)
        return -EINVAL;
    return policy == MPOL_DEFAULT || mm_is_mapped(t->process->mm, a[0].ul, end) ? 0 : -EFAULT;
}

static int find_target(struct task *t, pid_t pid, struct task **target)
{
    *target = pid ? task_find(pid) : t;
    if (!*target)
        return -ESRCH;
    return process_inspectable((*target)->process) ? 0 : -EPERM;
}

long sys_migrate_pages(struct task *t, const union arg *a)
{
    int from = read_nodes(a[2].ptr, a[1].ul), to = read_nodes(a[3].ptr, a[1].ul);
    if (from < 0 || to < 0)
        return from < 0 ? from : to;
    struct task *target;
    int error = find_target(t, a[0].i, &target);
    return error || to == OUR_NODE ? error : -EINVAL;
}

long sys_move_pages(struct task *t, const union arg *a)
{
    struct task *target;
    int error = check_move_flags(t, a[5].u, MPOL_MF_MOVE | MPOL_MF_MOVE_ALL)
                    ?: find_target(t, a[0].i, &target);
    if (!error && a[1].ul > MOVED_PAGES_MAX)
        error = -E2BIG;

    for (uint64_t i = 0; !error && i < a[1].ul; i++) {
        guest_ptr page;
        int node = 0;
        if (copy_in(&page, guest_offset(a[2].ptr, i * sizeof page), sizeof page) ||
            (a[3].ptr.raw && copy_in(&node, guest_offset(a[3].ptr, i * sizeof node), sizeof node)))
            return -EFAULT;
        if (node)
            return -ENODEV;
        int status = mapped(target, page) ? 0 : -EFAULT;
        error = copy_out(guest_offset(a[4].ptr, i * sizeof status), &status, sizeof status);
    }
    return error;
}
