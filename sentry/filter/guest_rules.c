/*
 * Wall 1: what a guest may ask of the host kernel. No row takes a path, a pid, a socket address or
 * an ioctl. A guest can jump into the gate, so each row must be safe in hostile hands: the gate
 * only tells the calls that the stub means for the host from those that it must intercept.
 */
#include <asm/prctl.h>
#include <linux/futex.h>
#include <linux/membarrier.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <time.h>

#include "arch/layout.h"
#include "sentry/filter/rule.h"

#define ANY_PROTECTION WITHIN(2, prot, PROT_READ | PROT_WRITE | PROT_EXEC)

static const struct rule anywhere[] = {
    {CALL(futex),
     {IS_WITH(1, op, FUTEX_PRIVATE_FLAG | FUTEX_CLOCK_REALTIME, FUTEX_WAIT, FUTEX_WAKE,
              FUTEX_WAIT_BITSET, FUTEX_WAKE_BITSET)},
     .why = "sleep and wake; never priority inheritance, whose word names a host thread"},
    {CALL(futex),
     {IS(1, op, FUTEX_REQUEUE_PRIVATE, FUTEX_CMP_REQUEUE_PRIVATE, FUTEX_WAKE_OP_PRIVATE)},
     .why = "condition variables, within one process"},
    {CALL(mmap),
     {ANY_PROTECTION, IS_WITH(3, flags,
                              MAP_FIXED | MAP_FIXED_NOREPLACE | MAP_NORESERVE | MAP_STACK |
                                  MAP_POPULATE | MAP_32BIT | MAP_DENYWRITE,
                              MAP_PRIVATE | MAP_ANONYMOUS)},
     .why = "private memory; shared, growing, huge or locked memory would escape the count"},
    {CALL(munmap), .why = "give memory back"},
    {CALL(mprotect), {ANY_PROTECTION}, .why = "guard pages, relocation and generated code"},
    {CALL(madvise),
     {IS(2, advice, MADV_DONTNEED, MADV_FREE, MADV_NORMAL, MADV_RANDOM, MADV_SEQUENTIAL,
         MADV_WILLNEED, MADV_DONTFORK, MADV_DOFORK, MADV_HUGEPAGE, MADV_NOHUGEPAGE, MADV_WIPEONFORK,
         MADV_KEEPONFORK)},
     .why = "allocators return pages; none of these merges, poisons or punches them"},
    {CALL(mremap), {WITHIN(3, flags, MREMAP_MAYMOVE | MREMAP_FIXED)}, .why = "realloc"},
    {CALL(sched_yield), .why = "spin locks give way"},
    {CALL(restart_syscall), .why = "a timed futex wait resumes this way after a stop"},
};

static const struct rule gate[] = {
    {CALL(getppid), .verdict = NOTIFY,
     .why = "the carrier of every call that the sentry serves; harmless if it is ever run"},
    {CALL(rt_sigreturn), .why = "leave the stub's signal handlers"},
    {CALL(pread64), .why = "read a file that the sentry lent, read-only"},
    {CALL(rt_sigprocmask), .why = "hold off the sentry's kick"},
    {CALL(mmap),
     {ANY_PROTECTION, IS_WITH(3, flags,
                              MAP_FIXED | MAP_FIXED_NOREPLACE | MAP_NORESERVE | MAP_STACK |
                                  MAP_POPULATE | MAP_32BIT | MAP_DENYWRITE,
                              MAP_PRIVATE, MAP_SHARED)},
     .why = "map a lent file, or a memfd or spill file that the sentry sized and counts"},
    {CALL(close), .why = "drop a lent descriptor"},
    {CALL(clock_gettime),
     {WITHIN(0, clock, 7)},
     .why = "clocks that the vDSO cannot read; a negative id would name a host process"},
    {CALL(clock_gettime), {IS(0, clock, CLOCK_TAI)}, .why = "the one such clock above 7"},
    {CALL(clone),
     {IS(0, flags, HOST_CLONE_PROCESS, HOST_CLONE_THREAD)},
     .verdict = NOTIFY,
     .why = "a process or a thread, once the sentry has counted it; no namespaces"},
    {CALL(sigaltstack), .why = "give a new thread the stub's stack"},
    {CALL(arch_prctl),
     {IS(0, code, ARCH_SET_FS, ARCH_GET_FS, ARCH_SET_GS)},
     .why = "thread-local storage, the guest's and the stub's"},
    {CALL(membarrier),
     {IS(0, cmd, MEMBARRIER_CMD_QUERY, MEMBARRIER_CMD_PRIVATE_EXPEDITED,
         MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED)},
     .why = "fence the process's own threads"},
    {CALL(exit), .why = "end a thread"},
    {CALL(exit_group), .why = "end a process"},
};

static const struct rule zygote[] = {
    {CALL(seccomp),
     {IS(0, op, SECCOMP_SET_MODE_FILTER), IS(1, flags, SECCOMP_FILTER_FLAG_NEW_LISTENER)},
     .why = "a template installs the guest filter; a filter can only take calls away"},
    {CALL(sendmsg),
     {IS(0, fd, 1), WITHIN(2, flags, MSG_NOSIGNAL)},
     .why = "a template hands its listener to the sentry"},
};

const struct table guest_anywhere = {anywhere, ARRAY_SIZE(anywhere)};
const struct table guest_gate = {gate, ARRAY_SIZE(gate)};
const struct table zygote_extra = {zygote, ARRAY_SIZE(zygote)};
