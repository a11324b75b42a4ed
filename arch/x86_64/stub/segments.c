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

static long local_arch_prctl(uint64_t code, uint64_t address)
{
    static const uint64_t unset = 0;
    switch ((int)code) {
    case ARCH_SET_FS:
    case ARCH_GET_FS:
        return HOST(arch_prctl, (int)code, address);
    case ARCH_GET_GS:
        return guest_copy((void *)address, &unset, sizeof unset) ? 0 : -EFAULT;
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

bool arch_answer(uint32_t nr, const uint64_t args[6], long *result)
{
    if (nr != __NR_arch_prctl)
        return false;
    *result = local_arch_prctl(args[0], args[1]);
    return true;
}
