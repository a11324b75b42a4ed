/*
 * The helper keeps TCP and UDP, and threads. It has no capability but to bind a container's low
 * ports, and Landlock allows it no file, abstract socket or signal to another process. A call that
 * the filter does not list fails with ENOSYS.
 *
 * libc's resolver reads a few files, and again whenever the host replaces them. So the filter traps
 * each open, and the warden makes it instead if it is for one of those.
 */
#include "helpers/net/confine.h"

#include <errno.h>
#include <linux/capability.h>
#include <nss.h>
#include <sched.h>
#include <seccomp.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "arch/trap.h"
#include "base/landlock.h"
#include "helpers/net/warden.h"

#define HEAP_BYTES_MAX (2 * GIB)

#define IS(index, value)                                                                           \
    {                                                                                              \
        index, SCMP_CMP_EQ, value, 0                                                               \
    }
#define HAS(index, mask, value)                                                                    \
    {                                                                                              \
        index, SCMP_CMP_MASKED_EQ, mask, value                                                     \
    }
#define TYPE_IS(type) HAS(1, ~(uint64_t)(SOCK_NONBLOCK | SOCK_CLOEXEC), type)
#define THREAD_FLAGS                                                                               \
    (CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD | CLONE_SYSVSEM |            \
     CLONE_SETTLS | CLONE_PARENT_SETTID | CLONE_CHILD_CLEARTID)

// clang-format off
static const int unconditional[] = {
    /* Its descriptors. */
    SCMP_SYS(read), SCMP_SYS(write), SCMP_SYS(lseek), SCMP_SYS(close), SCMP_SYS(poll),
    SCMP_SYS(epoll_ctl), SCMP_SYS(epoll_wait), SCMP_SYS(timerfd_settime), SCMP_SYS(pipe2),
    /* Its sockets. */
    SCMP_SYS(connect), SCMP_SYS(accept4), SCMP_SYS(shutdown), SCMP_SYS(getsockname),
    SCMP_SYS(setsockopt), SCMP_SYS(sendto), SCMP_SYS(sendmsg), SCMP_SYS(sendmmsg),
    SCMP_SYS(recvfrom), SCMP_SYS(recvmsg),
    /* The resolver: whether its files have changed, and the host's domain. */
    SCMP_SYS(fstat), SCMP_SYS(newfstatat), SCMP_SYS(uname),
    /* Its memory, its threads and the time. */
    SCMP_SYS(brk), SCMP_SYS(munmap), SCMP_SYS(mremap), SCMP_SYS(futex), SCMP_SYS(rseq),
    SCMP_SYS(set_robust_list), SCMP_SYS(rt_sigprocmask), SCMP_SYS(rt_sigreturn),
    SCMP_SYS(restart_syscall), SCMP_SYS(exit), SCMP_SYS(exit_group), SCMP_SYS(getpid),
    SCMP_SYS(getrandom), SCMP_SYS(clock_gettime), SCMP_SYS(clock_nanosleep),
};
// clang-format on

static const struct {
    int call;
    unsigned count;
    struct scmp_arg_cmp arguments[2];
} conditional[] = {
    /* A pair of datagram sockets could send to any named Unix socket. */
    {SCMP_SYS(socketpair), 2, {IS(0, AF_UNIX), TYPE_IS(SOCK_STREAM)}},
    {SCMP_SYS(socketpair), 2, {IS(0, AF_UNIX), TYPE_IS(SOCK_SEQPACKET)}},
    {SCMP_SYS(ioctl), 1, {IS(1, FIONREAD)}},
    {SCMP_SYS(clone), 1, {IS(0, THREAD_FLAGS)}},
    {SCMP_SYS(mmap),
     2,
     {HAS(2, PROT_EXEC, 0), HAS(3, MAP_TYPE | MAP_ANONYMOUS, MAP_PRIVATE | MAP_ANONYMOUS)}},
    {SCMP_SYS(mprotect), 1, {HAS(2, PROT_EXEC, 0)}},
    {SCMP_SYS(madvise), 1, {IS(2, MADV_DONTNEED)}},
};

/* The protocol is the usual one for the type, by its name or as 0. */
static int allow_sockets(scmp_filter_ctx filter, int family, int type, int protocol)
{
    struct scmp_arg_cmp arguments[] = {IS(0, family), TYPE_IS(type), IS(2, protocol)};
    int error = seccomp_rule_add_array(filter, SCMP_ACT_ALLOW, SCMP_SYS(socket), 3, arguments);

    return error || !protocol ? error : allow_sockets(filter, family, type, 0);
}

static int install_filter(bool may_bind)
{
    static const int families[] = {AF_INET, AF_INET6};
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(ENOSYS));
    int error = filter ? seccomp_rule_add(filter, SCMP_ACT_TRAP, SCMP_SYS(openat), 0) : -ENOMEM;

    for (size_t i = 0; !error && i < ARRAY_SIZE(unconditional); i++)
        error = seccomp_rule_add(filter, SCMP_ACT_ALLOW, unconditional[i], 0);
    for (size_t i = 0; !error && i < ARRAY_SIZE(conditional); i++)
        error = seccomp_rule_add_array(filter, SCMP_ACT_ALLOW, conditional[i].call,
                                       conditional[i].count, conditional[i].arguments);
    for (size_t i = 0; !error && i < ARRAY_SIZE(families); i++)
        error = allow_sockets(filter, families[i], SOCK_STREAM, IPPROTO_TCP)
                    ?: allow_sockets(filter, families[i], SOCK_DGRAM, IPPROTO_UDP);
    if (!error && may_bind)
        error = seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(bind), 0)
                    ?: seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(listen), 0);
    error = error ?: seccomp_load(filter);
    seccomp_release(filter);
    return error;
}

/* The trap comes at a call, never in between, so this may take a lock. */
static void open_through_warden(int signal, siginfo_t *info, void *context)
{
    const char *path = trap_second_argument(context);
    int saved = errno;

    trap_set_result(context, warden_call(CALL_OPEN, path, strlen(path) + 1));
    errno = saved;
}

static int prepare_resolver(void)
{
    const struct sigaction trap = {.sa_sigaction = open_through_warden, .sa_flags = SA_SIGINFO};
    sigset_t traps;

    sigemptyset(&traps);
    sigaddset(&traps, SIGSYS);
    /* Any other source of names is a library to load, or a Unix socket. */
    bool failed = __nss_configure_lookup("hosts", "files dns") || sigaction(SIGSYS, &trap, NULL) ||
                  sigprocmask(SIG_UNBLOCK, &traps, NULL);
    return failed ? -errno : 0;
}

static int drop_privileges(bool may_bind)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct own[2];

    if (syscall(SYS_capget, &header, own))
        return -errno;
    uint32_t mask = may_bind ? own[0].effective & 1U << CAP_NET_BIND_SERVICE : 0;
    struct __user_cap_data_struct kept[2] = {{.effective = mask, .permitted = mask}};

    /* A limit that is already lower stays. Its one file is the memfd that says why it failed. */
    setrlimit(RLIMIT_DATA, &(struct rlimit){HEAP_BYTES_MAX, HEAP_BYTES_MAX});
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){MIB, MIB});
    bool failed = syscall(SYS_capset, &header, kept) || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
                  prctl(PR_SET_DUMPABLE, 0);
    return failed ? -errno : 0;
}

static int enter_landlock(void)
{
    int abi = landlock_abi();
    if (!abi)
        return 0;

    int ruleset = landlock_ruleset_but_tcp(abi);
    if (ruleset < 0)
        return ruleset;
    int error = landlock_enter(ruleset);
    close(ruleset);
    return error;
}

int confine_to_network(bool may_bind)
{
    return prepare_resolver() ?: drop_privileges(may_bind) ?: enter_landlock() ?: install_filter(may_bind);
}
