/*
 * The calls that another's handler serves. An ALIAS is a more general call with some arguments
 * fixed; any that are left out are 0. A SHARED one passes its arguments on as they are. Where the
 * two calls differ in more than that, the handler tells them apart by `t->nr`.
 */
#include <fcntl.h>
#include <sched.h>

#include "sentry/sys/syscall.h"

// clang-format off
#define ALIAS(name, general, ...)                             \
    long sys_##name(struct task *t, const union arg *a)       \
    {                                                         \
        return sys_##general(t, (union arg[6]){__VA_ARGS__}); \
    }

#define SHARED(name, other) ALIAS(name, other, a[0], a[1], a[2], a[3], a[4], a[5])
#define FIXED(value) {.l = (value)}
#define CWD          FIXED(AT_FDCWD)

/* Paths. */
ALIAS(open,         openat,          CWD, a[0], a[1], a[2])
ALIAS(creat,        openat,          CWD, a[0], FIXED(O_CREAT | O_WRONLY | O_TRUNC), a[1])
ALIAS(stat,         newfstatat,      CWD, a[0], a[1])
ALIAS(lstat,        newfstatat,      CWD, a[0], a[1], FIXED(AT_SYMLINK_NOFOLLOW))
ALIAS(access,       faccessat2,      CWD, a[0], a[1])
ALIAS(faccessat,    faccessat2,      a[0], a[1], a[2])
ALIAS(readlink,     readlinkat,      CWD, a[0], a[1], a[2])
ALIAS(mkdir,        mkdirat,         CWD, a[0], a[1])
ALIAS(mknod,        mknodat,         CWD, a[0], a[1], a[2])
ALIAS(symlink,      symlinkat,       a[0], CWD, a[1])
ALIAS(link,         linkat,          CWD, a[0], CWD, a[1])
ALIAS(unlink,       unlinkat,        CWD, a[0])
ALIAS(rmdir,        unlinkat,        CWD, a[0], FIXED(AT_REMOVEDIR))
ALIAS(rename,       renameat2,       CWD, a[0], CWD, a[1])
ALIAS(renameat,     renameat2,       a[0], a[1], a[2], a[3])
ALIAS(chmod,        fchmodat2,       CWD, a[0], a[1])
ALIAS(fchmodat,     fchmodat2,       a[0], a[1], a[2])
ALIAS(chown,        fchownat,        CWD, a[0], a[1], a[2])
ALIAS(lchown,       fchownat,        CWD, a[0], a[1], a[2], FIXED(AT_SYMLINK_NOFOLLOW))
ALIAS(utimes,       futimesat,       CWD, a[0], a[1])

/* Descriptors. */
ALIAS(readv,        preadv2,         a[0], a[1], a[2], FIXED(-1))
ALIAS(writev,       pwritev2,        a[0], a[1], a[2], FIXED(-1))
ALIAS(preadv,       preadv2,         a[0], a[1], a[2], a[3])
ALIAS(pwritev,      pwritev2,        a[0], a[1], a[2], a[3])
ALIAS(fchmod,       fchmodat2,       a[0], FIXED(0), a[1])
ALIAS(fchown,       fchownat,        a[0], FIXED(0), a[1], a[2])
ALIAS(fdatasync,    fsync,           a[0])
ALIAS(pipe,         pipe2,           a[0])
ALIAS(accept,       accept4,         a[0], a[1], a[2])
ALIAS(sendmmsg,     recvmmsg,        a[0], a[1], a[2], a[3])
ALIAS(eventfd,      eventfd2,        a[0])
ALIAS(signalfd,     signalfd4,       a[0], a[1], a[2])
ALIAS(inotify_init, inotify_init1,   FIXED(0))
ALIAS(epoll_wait,   epoll_pwait,     a[0], a[1], a[2], a[3])

/* Processes, memory and time. */
ALIAS(fork,         clone,           FIXED(SIGCHLD))
ALIAS(vfork,        clone,           FIXED(CLONE_VM | CLONE_VFORK | SIGCHLD))
ALIAS(execve,       execveat,        CWD, a[0], a[1], a[2])
ALIAS(getpgrp,      getpgid,         FIXED(0))
ALIAS(getrlimit,    prlimit64,       FIXED(0), a[0], FIXED(0), a[1])
ALIAS(setrlimit,    prlimit64,       FIXED(0), a[0], a[1])
ALIAS(tkill,        tgkill,          FIXED(0), a[0], a[1])
ALIAS(mprotect,     pkey_mprotect,   a[0], a[1], a[2], FIXED(-1))
ALIAS(mlock,        mlock2,          a[0], a[1])
ALIAS(semop,        semtimedop,      a[0], a[1], a[2])
ALIAS(nanosleep,    clock_nanosleep, FIXED(CLOCK_MONOTONIC), FIXED(0), a[0], a[1])
ALIAS(adjtimex,     clock_adjtime,   FIXED(CLOCK_REALTIME), a[0])
ALIAS(sched_setparam, sched_setscheduler, a[0], FIXED(0), a[1])

SHARED(write,                  read)
SHARED(pread64,                read)
SHARED(pwrite64,               read)
SHARED(pwritev2,               preadv2)
SHARED(sendmsg,                recvmsg)
SHARED(epoll_pwait2,           epoll_pwait)
SHARED(chroot,                 chdir)
SHARED(getgid,                 getuid)
SHARED(getegid,                geteuid)
SHARED(setgid,                 setuid)
SHARED(setregid,               setreuid)
SHARED(setresgid,              setresuid)
SHARED(getresgid,              getresuid)
SHARED(setfsgid,               setfsuid)
SHARED(getsid,                 getpgid)
SHARED(getdents,               getdents64)
SHARED(getpeername,            getsockname)
SHARED(setdomainname,          sethostname)
SHARED(process_vm_writev,      process_vm_readv)
SHARED(setpriority,            getpriority)
SHARED(sched_get_priority_min, sched_get_priority_max)
// clang-format on
