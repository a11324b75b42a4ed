#include "helpers/confine/confine.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/host/descriptor.h"
#include "base/landlock.h"

#define HEAP_BYTES_MAX (2 * GIB)

/* A call that is allowed if `arguments[index] & mask` is `value`, or with no mask always. */
struct permit {
    int call;
    unsigned index;
    uint64_t mask, value;
};

static const struct permit for_all[] = {
    {.call = SCMP_SYS(read)},
    {.call = SCMP_SYS(pread64)},
    {.call = SCMP_SYS(write)},
    {.call = SCMP_SYS(lseek)},
    {.call = SCMP_SYS(sendmsg)},
    {.call = SCMP_SYS(recvmsg)},
    {.call = SCMP_SYS(close)},
    {.call = SCMP_SYS(brk)},
    {.call = SCMP_SYS(munmap)},
    {.call = SCMP_SYS(mremap)},
    {.call = SCMP_SYS(getrandom)},
    {.call = SCMP_SYS(exit_group)},
    /* pthread_once wakes its waiters, and aborts if it cannot. */
    {SCMP_SYS(futex), 1, UINT64_MAX, FUTEX_WAKE_PRIVATE},
};

static const struct permit for_readers[] = {
    {SCMP_SYS(openat), 2, O_ACCMODE | O_CREAT | O_TRUNC, O_RDONLY},
    {SCMP_SYS(mmap), 2, UINT64_MAX, PROT_READ},
    {SCMP_SYS(fcntl), 1, ~(uint64_t)(F_GETFD | F_SETFD), 0}, /* and F_DUPFD and F_GETFL */
    {.call = SCMP_SYS(newfstatat)},
    {.call = SCMP_SYS(fstat)},
    {.call = SCMP_SYS(access)},
    {.call = SCMP_SYS(readlink)},
    {.call = SCMP_SYS(faccessat)}, /* realpath, for a ".." */
    {.call = SCMP_SYS(getdents64)},
    {.call = SCMP_SYS(getcwd)},
    {.call = SCMP_SYS(getuid)},
    {.call = SCMP_SYS(geteuid)},
};

static const struct permit for_writers[] = {
    /* Reading files. */
    {.call = SCMP_SYS(openat)},
    {.call = SCMP_SYS(openat2)},
    {.call = SCMP_SYS(newfstatat)},
    {.call = SCMP_SYS(fstat)},
    {.call = SCMP_SYS(statx)},
    {.call = SCMP_SYS(fstatfs)},
    {.call = SCMP_SYS(access)},
    {.call = SCMP_SYS(faccessat)},
    {.call = SCMP_SYS(faccessat2)},
    {.call = SCMP_SYS(readlink)},
    {.call = SCMP_SYS(readlinkat)},
    {.call = SCMP_SYS(getdents64)},
    {.call = SCMP_SYS(getcwd)},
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
    {.call = SCMP_SYS(geteuid)},
    {.call = SCMP_SYS(sysinfo)},
    {.call = SCMP_SYS(clock_gettime)},
    {.call = SCMP_SYS(clock_nanosleep)},
    {.call = SCMP_SYS(restart_syscall)},
    /* A write to a full stderr is cut short by an alarm. */
    {.call = SCMP_SYS(rt_sigaction)},
    {.call = SCMP_SYS(rt_sigprocmask)},
    {.call = SCMP_SYS(rt_sigreturn)},
    {.call = SCMP_SYS(setitimer)},
    {SCMP_SYS(mmap), 2, PROT_EXEC, 0},
    {SCMP_SYS(fcntl), 1, ~(uint64_t)(F_GETFD | F_SETFD), 0},
    {SCMP_SYS(fcntl), 1, UINT64_MAX, F_DUPFD_CLOEXEC},
    {SCMP_SYS(ioctl), 1, UINT64_MAX, TCGETS}, /* isatty */
    {SCMP_SYS(kill), 1, UINT64_MAX, 0},       /* no signal: does a lock's owner still exist? */
};

/* Landlock has no say in these. */
static const struct permit for_attributes[] = {
    {.call = SCMP_SYS(fchmod)},    {.call = SCMP_SYS(fchmodat)},  {.call = SCMP_SYS(fchownat)},
    {.call = SCMP_SYS(utimensat)}, {.call = SCMP_SYS(fsetxattr)}, {.call = SCMP_SYS(umask)},
};

static int lower_limit(int resource, rlim_t value)
{
    struct rlimit limit;

    if (getrlimit(resource, &limit))
        return -errno;
    limit.rlim_cur = limit.rlim_max = MIN(value, limit.rlim_cur);
    return setrlimit(resource, &limit) ? -errno : 0;
}

static int add_permits(scmp_filter_ctx filter, const struct permit *permit, size_t count)
{
    int error = 0;

    for (; !error && count--; permit++)
        error = seccomp_rule_add(
            filter, SCMP_ACT_ALLOW, permit->call, permit->mask != 0,
            SCMP_CMP(permit->index, SCMP_CMP_MASKED_EQ, permit->mask, permit->value));
    return error;
}

/* Other calls fail rather than kill: libc makes some, as iconv does, and can do without. */
static int install_filter(const struct permit *more, size_t count, const struct permit *yet_more,
                          size_t yet_count)
{
    /* Not dumpable, so that a crash feeds no hostile bytes to the host's crash handler. */
    if (prctl(PR_SET_DUMPABLE, 0))
        return -errno;

    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(ENOSYS));

    if (!filter)
        return -ENOMEM;

    int error = seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(mmap), 2,
                                 SCMP_A2(SCMP_CMP_EQ, PROT_READ | PROT_WRITE),
                                 SCMP_A3(SCMP_CMP_EQ, MAP_PRIVATE | MAP_ANONYMOUS));

    error = error ?: add_permits(filter, for_all, ARRAY_SIZE(for_all));
    error = error ?: add_permits(filter, more, count);
    error = error ?: add_permits(filter, yet_more, yet_count);
    error = error ?: seccomp_load(filter);
    seccomp_release(filter);
    return error;
}

int confine_to_descriptors(uint64_t file_bytes)
{
    return lower_limit(RLIMIT_AS, HEAP_BYTES_MAX)
               ?: lower_limit(RLIMIT_FSIZE, file_bytes) ?: install_filter(NULL, 0, NULL, 0);
}

static int allow_path(int ruleset, const char *path)
{
    int fd = open(path, O_PATH | O_CLOEXEC);
    struct stat st;

    if (fd < 0)
        return 0;

    int error = fstat(fd, &st) ? -errno : landlock_allow_reading(ruleset, fd, S_ISDIR(st.st_mode));

    close(fd);
    return error;
}

static int limit_reading(const char *const *paths, size_t count)
{
    int abi = landlock_abi();

    if (!abi)
        return 0;

    int ruleset = landlock_ruleset(abi), error = 0;

    if (ruleset < 0)
        return ruleset;
    for (size_t i = 0; !error && i < count; i++)
        error = allow_path(ruleset, paths[i]);
    if (!error)
        error = prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ? -errno : landlock_enter(ruleset);
    close(ruleset);
    return error;
}

/* Only the heap is bounded, since a reader may map files of any size. */
int confine_to_reading(const char *const *paths, size_t count, unsigned cpu_seconds)
{
    int error = lower_limit(RLIMIT_DATA, HEAP_BYTES_MAX) ?: lower_limit(RLIMIT_CPU, cpu_seconds);

    error = error ?: limit_reading(paths, count);
    return error ?: install_filter(for_readers, ARRAY_SIZE(for_readers), NULL, 0);
}

int confine_paths(const struct grant *grant, size_t count)
{
    int abi = landlock_abi();

    if (abi < LANDLOCK_REFER)
        return 0;

    AUTO_CLOSE int ruleset = landlock_ruleset(abi);
    AUTO_CLOSE int root = open("/", O_PATH | O_CLOEXEC);
    int error = ruleset < 0 ? ruleset : landlock_allow_listing(ruleset, root);

    for (; !error && count--; grant++)
        if (grant->fd >= 0)
            error = grant->writes ? landlock_allow_writing(ruleset, grant->fd, abi)
                                  : landlock_allow_reading(ruleset, grant->fd, true);
    return error ?: prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ? -errno : landlock_enter(ruleset);
}

int confine_to_writing(const struct grant *grants, size_t count)
{
    return confine_paths(grants, count)
               ?: install_filter(for_writers, ARRAY_SIZE(for_writers), for_attributes,
                                 ARRAY_SIZE(for_attributes));
}

int confine_to_contents(pid_t child)
{
    const struct permit kill_child = {SCMP_SYS(kill), 0, UINT64_MAX, (uint64_t)child};

    return install_filter(for_writers, ARRAY_SIZE(for_writers), &kill_child, 1);
}
