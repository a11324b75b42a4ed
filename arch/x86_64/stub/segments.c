/* FS is the guest's thread pointer, and GS is the stub's. */
#include <asm/prctl.h>

#include "loader/stub/stub.h"

void thread_set_current(struct thread *thread)
{
    HOST(arch_prctl, ARCH_SET_GS, thread);
}

uint64_t tls_get(void)
{
    uint64_t address = 0;
    HOST(arch_prctl, ARCH_GET_FS, &address);
    return address;
}

void tls_set(uint64_t address)
{
    HOST(arch_prctl, ARCH_SET_FS, address);
}

int64_t arch_answer(uint32_t nr, const uint64_t args[6])
{
    static const uint64_t unset = 0;
    if (nr != __NR_arch_prctl)
        return UNANSWERED;
    switch ((int)args[0]) {
    case ARCH_SET_FS:
    case ARCH_GET_FS:
        return HOST(arch_prctl, (int)args[0], args[1]);
    case ARCH_GET_GS:
        return guest_copy((void *)args[1], &unset, sizeof unset) ? 0 : -EFAULT;
    case ARCH_SET_GS: /* GS is the stub's */
        return -EPERM;
    case ARCH_GET_CPUID:
        return 1;
    case ARCH_SET_CPUID:
        return -ENODEV;
    default:
        return -EINVAL;
    }
}
