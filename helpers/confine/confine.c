/*
 * Every helper's wall: limits, then Landlock, then a filter that is made from the tables below. A
 * call that they do not list fails with ENOSYS rather than kills: libc makes some, as iconv does,
 * and can do without.
 */
#include "helpers/confine/confine.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <linux/futex.h>
#include <netinet/in.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/host/descriptor.h"
#include "base/landlock.h"

#define HEAP_BYTES_MAX (2 * GIB)

/* A call that is allowed if `arguments[index] & mask` is `value`, for each test that has a mask. */
struct permit {
    int call;
    struct {
        unsigned index;
        uint64_t mask, value;
    } tests[3];
    bool traps; /* instead, it raises SIGSYS */
};

// clang-format off
#define IS(index, value) {index, UINT64_MAX, value}
#define TYPE_IS(type)    {1, ~(uint64_t)(SOCK_NONBLOCK | SOCK_CLOEXEC), type}
#define PERMITS(table)   {table, ARRAY_SIZE(table)}
// clang-format on
#define THREAD_FLAGS                                                                               \
    (CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD | CLONE_SYSVSEM |            \
     CLONE_SETTLS | CLONE_PARENT_SETTID | CLONE_CHILD_CLEARTID)

static const struct permit for_all[] = {
    {.call = SCMP_SYS(read)},      {.call = SCMP_SYS(write)},      {.call = SCMP_SYS(lseek)},
    {.call = SCMP_SYS(sendmsg)},   {.call = SCMP_SYS(recvmsg)},    {.call = SCMP_SYS(close)},
    {.call = SCMP_SYS(brk)},       {.call = SCMP_SYS(munmap)},     {.call = SCMP_SYS(mremap)},
    {.call = SCMP_SYS(getrandom)}, {.call = SCMP_SYS(exit_group)},
};

/* For all but cordon-net. */
static const struct permit for_one_thread[] = {
    {.call = SCMP_SYS(pread64)},
    {SCMP_SYS(mmap), .tests = {IS(2, PROT_READ | PROT_WRITE), IS(3, MAP_PRIVATE | MAP_ANONYMOUS)}},
    /* pthread_once wakes its waiters, and aborts if it cannot. */
    {SCMP_SYS(futex), .tests = {IS(1, FUTEX_WAKE_PRIVATE)}},
};

/* Looking files up, for both readers and writers. */
static const struct permit for_files[] = {
    {SCMP_SYS(fcntl),
     .tests = {{1, ~(uint64_t)(F_GETFD | F_SETFD), 0}}}, /* and F_DUPFD and F_GETFL */
    {.call = SCMP_SYS(newfstatat)},
    {.call = SCMP_SYS(fstat)},
    {.call = SCMP_SYS(access)},
    {.call = SCMP_SYS(readlink)},
    {.call = SCMP_SYS(faccessat)}, /* realpath, for a ".." */
    {.call = SCMP_SYS(getdents64)},
    {.call = SCMP_SYS(getcwd)},
    {.call = SCMP_SYS(geteuid)},
};

static const struct permit for_readers[] = {
    {SCMP_SYS(openat), .tests = {{2, O_ACCMODE | O_CREAT | O_TRUNC, O_RDONLY}}},
    {SCMP_SYS(mmap), .tests = {IS(2, PROT_READ)}},
    {.call = SCMP_SYS(getuid)},
};

static const struct permit for_writers[] = {
    /* Reading files. */
    {.call = SCMP_SYS(openat)},
    {.call = SCMP_SYS(openat2)},
    {.call = SCMP_SYS(statx)},
    {.call = SCMP_SYS(fstatfs)},
    {.call = SCMP_SYS(faccessat2)},
    {.call = SCMP_SYS(readlinkat)},
    {.call = SCMP_SYS(fgetxattr)},
    {.call = SCMP_SYS(flistxattr)},
    /* Their bytes. */
    {.call = SCMP_SYS(pwrite64)},
    {.call = SCMP_SYS(pwritev)},
    {.call = SCMP_SYS(pwritev2)},
    {.call = SCMP_SYS(sendfile)},
    {.call = SCMP_SYS(ftruncate)},
    {.call = SCMP_SYS(fsync)},
    {.call = SCMP_SYS(syncfs)},
    {.call = SCMP_SYS(flock)},
    {SCMP_SYS(fcntl), .tests = {IS(1, F_OFD_GETLK)}},
    {SCMP_SYS(fcntl), .tests = {IS(1, F_OFD_SETLK)}},
    /* Their names. */
    {.call = SCMP_SYS(mkdir)},
    {.call = SCMP_SYS(mkdirat)},
    {.call = SCMP_SYS(rmdir)},
    {.call = SCMP_SYS(unlink)},
    {.call = SCMP_SYS(unlinkat)},
    {.call = SCMP_SYS(renameat)},
    {.call = SCMP_SYS(renameat2)},
    {.call = SCMP_SYS(linkat)},
    {.call = SCMP_SYS(symlinkat)},
    /* Its own affairs. */
    {.call = SCMP_SYS(memfd_create)},
    {.call = SCMP_SYS(pipe2)},
    {.call = SCMP_SYS(poll)},
    {.call = SCMP_SYS(wait4)},
    {.call = SCMP_SYS(getpid)},
    {.call = SCMP_SYS(sysinfo)},
    {.call = SCMP_SYS(clock_gettime)},
    {.call = SCMP_SYS(clock_nanosleep)},
    {.call = SCMP_SYS(restart_syscall)},
    /* A write to a full stderr is cut short by an alarm. */
    {.call = SCMP_SYS(rt_sigaction)},
    {.call = SCMP_SYS(rt_sigprocmask)},
    {.call = SCMP_SYS(rt_sigreturn)},
    {.call = SCMP_SYS(setitimer)},
    {SCMP_SYS(mmap), .tests = {{2, PROT_EXEC, 0}}},
    {SCMP_SYS(fcntl), .tests = {IS(1, F_DUPFD_CLOEXEC)}},
    {SCMP_SYS(ioctl), .tests = {IS(1, TCGETS)}}, /* isatty */
    {SCMP_SYS(kill), .tests = {IS(1, 0)}},       /* no signal: does a lock's owner still exist? */
};

/* Landlock has no say in these. */
static const struct permit for_attributes[] = {
    {.call = SCMP_SYS(fchmod)},    {.call = SCMP_SYS(fchmodat)},  {.call = SCMP_SYS(fchownat)},
    {.call = SCMP_SYS(utimensat)}, {.call = SCMP_SYS(fsetxattr)}, {.call = SCMP_SYS(umask)},
};

// clang-format off
static const struct permit for_network[] = {
    /* Its descriptors. */
    {.call = SCMP_SYS(poll)}, {.call = SCMP_SYS(epoll_ctl)}, {.call = SCMP_SYS(epoll_wait)},
    {.call = SCMP_SYS(timerfd_settime)},
    /* Its sockets. The protocol is the usual one for the type, by its name or as 0. */
    {SCMP_SYS(socket), .tests = {IS(0, AF_INET), TYPE_IS(SOCK_STREAM), IS(2, 0)}},
    {SCMP_SYS(socket), .tests = {IS(0, AF_INET), TYPE_IS(SOCK_STREAM), IS(2, IPPROTO_TCP)}},
    {SCMP_SYS(socket), .tests = {IS(0, AF_INET), TYPE_IS(SOCK_DGRAM), IS(2, 0)}},
    {SCMP_SYS(socket), .tests = {IS(0, AF_INET), TYPE_IS(SOCK_DGRAM), IS(2, IPPROTO_UDP)}},
    {SCMP_SYS(socket), .tests = {IS(0, AF_INET6), TYPE_IS(SOCK_STREAM), IS(2, 0)}},
    {SCMP_SYS(socket), .tests = {IS(0, AF_INET6), TYPE_IS(SOCK_STREAM), IS(2, IPPROTO_TCP)}},
    {SCMP_SYS(socket), .tests = {IS(0, AF_INET6), TYPE_IS(SOCK_DGRAM), IS(2, 0)}},
    {SCMP_SYS(socket), .tests = {IS(0, AF_INET6), TYPE_IS(SOCK_DGRAM), IS(2, IPPROTO_UDP)}},
    {.call = SCMP_SYS(connect)}, {.call = SCMP_SYS(accept4)}, {.call = SCMP_SYS(shutdown)},
    {.call = SCMP_SYS(getsockname)}, {.call = SCMP_SYS(setsockopt)}, {.call = SCMP_SYS(sendto)},
    {.call = SCMP_SYS(sendmmsg)}, {.call = SCMP_SYS(recvfrom)},
    {SCMP_SYS(ioctl), .tests = {IS(1, FIONREAD)}},
    /* A pair of datagram sockets could send to any named Unix socket. */
    {SCMP_SYS(socketpair), .tests = {IS(0, AF_UNIX), TYPE_IS(SOCK_STREAM)}},
    {SCMP_SYS(socketpair), .tests = {IS(0, AF_UNIX), TYPE_IS(SOCK_SEQPACKET)}},
    /* The resolver: its files, whether they have changed, and the host's domain. */
    {SCMP_SYS(openat), .traps = true},
    {.call = SCMP_SYS(writev)}, /* a query over TCP, when the answer is long */
    {.call = SCMP_SYS(fstat)}, {.call = SCMP_SYS(newfstatat)}, {.call = SCMP_SYS(uname)},
    /* Its memory, its threads and the time. */
    {SCMP_SYS(mmap),
     .tests = {{2, PROT_EXEC, 0}, {3, MAP_TYPE | MAP_ANONYMOUS, MAP_PRIVATE | MAP_ANONYMOUS}}},
    {SCMP_SYS(mprotect), .tests = {{2, PROT_EXEC, 0}}},
    {SCMP_SYS(madvise), .tests = {IS(2, MADV_DONTNEED)}},
    {SCMP_SYS(clone), .tests = {IS(0, THREAD_FLAGS)}},
    {.call = SCMP_SYS(futex)}, {.call = SCMP_SYS(rseq)}, {.call = SCMP_SYS(set_robust_list)},
    {.call = SCMP_SYS(rt_sigprocmask)}, {.call = SCMP_SYS(rt_sigreturn)}, {.call = SCMP_SYS(exit)},
    {.call = SCMP_SYS(restart_syscall)}, {.call = SCMP_SYS(getpid)},
    {.call = SCMP_SYS(clock_gettime)}, {.call = SCMP_SYS(clock_nanosleep)},
};
// clang-format on

/* Waiting for the streams that it is given, and ending them. */
static const struct permit for_streams[] = {
    {.call = SCMP_SYS(epoll_ctl)},       {.call = SCMP_SYS(epoll_wait)},
    {.call = SCMP_SYS(timerfd_settime)}, {.call = SCMP_SYS(shutdown)},
    {.call = SCMP_SYS(clock_gettime)},   {.call = SCMP_SYS(time)},
    {.call = SCMP_SYS(getpid)}, /* OpenSSL's generator looks for a fork */
};

static const struct permit for_binding[] = {{.call = SCMP_SYS(bind)}, {.call = SCMP_SYS(listen)}};

static int lower_limit(int resource, rlim_t value)
{
    struct rlimit limit;

    if (getrlimit(resource, &limit))
        return -errno;
    limit.rlim_cur = limit.rlim_max = MIN(value, limit.rlim_cur);
    return setrlimit(resource, &limit) ? -errno : 0;
}

static int add_permit(scmp_filter_ctx filter, const struct permit *permit)
{
    struct scmp_arg_cmp tests[ARRAY_SIZE(permit->tests)];
    unsigned count = 0;

    for (; count < ARRAY_SIZE(tests) && permit->tests[count].mask; count++)
        tests[count] = SCMP_CMP(permit->tests[count].index, SCMP_CMP_MASKED_EQ,
                                permit->tests[count].mask, permit->tests[count].value);
    return seccomp_rule_add_array(filter, permit->traps ? SCMP_ACT_TRAP : SCMP_ACT_ALLOW,
                                  permit->call, count, tests);
}

/* What a helper may call, beside `for_all`. */
struct filter {
    struct {
        const struct permit *rows;
        size_t count;
    } tables[4];
};

static int install(struct filter wanted)
{
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(ENOSYS));
    /* Not dumpable, so that a crash feeds no hostile bytes to the host's crash handler. */
    int error = !filter ? -ENOMEM : prctl(PR_SET_DUMPABLE, 0) ? -errno : 0;

    for (size_t i = 0; !error && i < ARRAY_SIZE(for_all); i++)
        error = add_permit(filter, &for_all[i]);
    for (size_t table = 0; table < ARRAY_SIZE(wanted.tables); table++)
        for (size_t i = 0; !error && i < wanted.tables[table].count; i++)
            error = add_permit(filter, &wanted.tables[table].rows[i]);
    error = error ?: seccomp_load(filter);
    seccomp_release(filter);
    return error;
}

/* `ruleset` may be -errno. */
static int enter(int ruleset)
{
    return MIN(ruleset, 0)
               ?: prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ? -errno
                                                         : landlock_enter(ruleset);
}

int confine_to_descriptors(uint64_t file_bytes)
{
    return lower_limit(RLIMIT_AS, HEAP_BYTES_MAX) ?: lower_limit(RLIMIT_FSIZE, file_bytes)
               ?: install((struct filter){{PERMITS(for_one_thread)}});
}

static int limit_reading(int abi, const char *const *paths)
{
    AUTO_CLOSE int ruleset = landlock_ruleset(abi, false);
    int error = MIN(ruleset, 0);

    for (size_t i = 0; !error && paths[i]; i++) {
        AUTO_CLOSE int fd = open(paths[i], O_PATH | O_CLOEXEC);
        struct stat st;

        if (fd >= 0 && fstat(fd, &st) == 0)
            error = landlock_allow(ruleset, fd,
                                   S_ISDIR(st.st_mode) ? LANDLOCK_READ_TREE : LANDLOCK_READ_FILE);
    }
    return error ?: enter(ruleset);
}

/* Only the heap is bounded, since a reader may map files of any size. */
int confine_to_reading(const char *const *paths, unsigned cpu_seconds)
{
    int abi = landlock_abi();
    int error = lower_limit(RLIMIT_DATA, HEAP_BYTES_MAX) ?: lower_limit(RLIMIT_CPU, cpu_seconds);

    error = error ?: abi ? limit_reading(abi, paths) : 0;
    return error
               ?: install((struct filter){
                      {PERMITS(for_one_thread), PERMITS(for_files), PERMITS(for_readers)}});
}

int confine_paths(const struct grant *grant, size_t count)
{
    int abi = landlock_abi();

    if (abi < LANDLOCK_REFER)
        return 0;

    AUTO_CLOSE int ruleset = landlock_ruleset(abi, false);
    AUTO_CLOSE int root = open("/", O_PATH | O_CLOEXEC);
    int error = MIN(ruleset, 0) ?: landlock_allow(ruleset, root, LANDLOCK_LIST_TREE);

    for (; !error && count--; grant++)
        if (grant->fd >= 0)
            error = landlock_allow(ruleset, grant->fd,
                                   grant->writes ? LANDLOCK_WRITE_TREE : LANDLOCK_READ_TREE);
    return error ?: enter(ruleset);
}

int confine_to_writing(const struct grant *grants, size_t count)
{
    return confine_paths(grants, count)
               ?: install((struct filter){{PERMITS(for_one_thread), PERMITS(for_files),
                                           PERMITS(for_writers), PERMITS(for_attributes)}});
}

int confine_to_contents(pid_t child)
{
    const struct permit for_child[] = {{SCMP_SYS(kill), .tests = {IS(0, (uint64_t)child)}}};

    return install((struct filter){
        {PERMITS(for_one_thread), PERMITS(for_files), PERMITS(for_writers), PERMITS(for_child)}});
}

static int keep_capabilities(uint32_t wanted)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct own[2], kept[2] = {0};

    if (syscall(SYS_capget, &header, own))
        return -errno;
    kept[0].effective = kept[0].permitted = own[0].effective & wanted;
    return syscall(SYS_capset, &header, kept) ? -errno : 0;
}

/* Its one file is the memfd that says why it failed. */
int confine_to_network(bool may_bind)
{
    int abi = landlock_abi();
    AUTO_CLOSE int ruleset = abi ? landlock_ruleset(abi, true) : -1;
    int error = lower_limit(RLIMIT_DATA, HEAP_BYTES_MAX) ?: lower_limit(RLIMIT_FSIZE, MIB);

    error = error ?: keep_capabilities(may_bind ? 1U << CAP_NET_BIND_SERVICE : 0);
    error = error ?: abi ? enter(ruleset) : 0;
    return error
               ?: install((struct filter){{PERMITS(for_network),
                                           {for_binding, may_bind ? ARRAY_SIZE(for_binding) : 0}}});
}

/* Its one file is as above. */
int confine_to_streams(void)
{
    int abi = landlock_abi();
    AUTO_CLOSE int ruleset = abi ? landlock_ruleset(abi, false) : -1;
    int error = lower_limit(RLIMIT_AS, HEAP_BYTES_MAX) ?: lower_limit(RLIMIT_FSIZE, MIB);

    error = error ?: keep_capabilities(0) ?: abi ? enter(ruleset) : 0;
    return error ?: install((struct filter){{PERMITS(for_one_thread), PERMITS(for_streams)}});
}
