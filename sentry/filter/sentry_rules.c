/*
 * Wall 2's filter: what the sentry may ask of the host kernel. Read each row as if the sentry had
 * been broken into. Landlock or a mount namespace bounds the paths, and Landlock or a pid namespace
 * the processes, that these calls can name.
 */
#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <linux/io_uring.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "sentry/filter/rule.h"

#ifndef SECCOMP_IOCTL_NOTIF_SET_FLAGS
#define SECCOMP_IOCTL_NOTIF_SET_FLAGS SECCOMP_IOW(4, __u64)
#endif

#define NEVER_EXECUTABLE WITHIN(2, prot, PROT_READ | PROT_WRITE)

static const struct rule rules[] = {
    {CALL(ioctl),
     {IS(1, request, SECCOMP_IOCTL_NOTIF_RECV, SECCOMP_IOCTL_NOTIF_SEND, SECCOMP_IOCTL_NOTIF_ADDFD,
         SECCOMP_IOCTL_NOTIF_SET_FLAGS)},
     .why = "take and answer the guests' calls; no terminal or device request"},
    {CALL(futex),
     {IS_WITH(1, op, FUTEX_PRIVATE_FLAG | FUTEX_CLOCK_REALTIME, FUTEX_WAIT, FUTEX_WAKE,
              FUTEX_WAIT_BITSET, FUTEX_WAKE_BITSET)},
     .why = "the sentry's lock, and waking a guest that waits in its mailbox"},
    {CALL(process_vm_readv), .why = "read a guest's memory"},
    {CALL(process_vm_writev), .why = "write a guest's memory"},

    {CALL(openat),
     {IS_WITH(2, flags, O_CLOEXEC | O_DIRECTORY | O_PATH | O_NONBLOCK | O_NOCTTY,
              O_RDONLY | O_NOFOLLOW)},
     .why = "open a shared file, never to write, create or truncate it"},
    {CALL(newfstatat), .why = "look up a shared file"},
    {CALL(fstat), .why = "describe an open file; glibc 2.39 and later make this call for it"},
    {CALL(getdents64), .why = "list a shared directory"},
    {CALL(readlinkat), .why = "read a shared symbolic link"},
    {CALL(pread64), .why = "read a shared file or a memfd"},
    {CALL(lseek), .why = "standard streams that are files, and holes in shared files"},
    {CALL(read), .why = "standard input, outbound streams and the event loop's descriptors"},
    {CALL(write), .why = "standard output and error, and outbound streams"},
    {CALL(io_uring_enter),
     {WITHIN(3, flags, IORING_ENTER_GETEVENTS)},
     .why = "the same without blocking, on a ring that was restricted to those two at start"},
    {CALL(close), .why = "drop a descriptor"},
    {CALL(fcntl),
     {IS(1, cmd, F_GETFL, F_DUPFD_CLOEXEC, F_ADD_SEALS)},
     .why = "copy descriptors and seal memfds; no owner, signal, O_ASYNC, lease or lock"},

    {CALL(memfd_create),
     {WITHIN(1, flags, MFD_CLOEXEC | MFD_ALLOW_SEALING)},
     .why = "back a mapped file or shared memory; no huge pages"},
    {CALL(pwrite64), .why = "fill a memfd or a spill file"},
    {CALL(ftruncate), .why = "size a memfd or a spill file"},
    {CALL(fallocate),
     {IS(1, mode, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE)},
     .why = "give their pages back"},

    {CALL(mmap),
     {NEVER_EXECUTABLE,
      IS_WITH(3, flags, MAP_ANONYMOUS | MAP_FIXED | MAP_NORESERVE | MAP_STACK | MAP_POPULATE,
              MAP_PRIVATE, MAP_SHARED)},
     .why = "the heap, its spilled part, thread stacks and the ring; never new code"},
    {CALL(mprotect), {NEVER_EXECUTABLE}, .why = "thread stacks and the heap; never new code"},
    {CALL(munmap), .why = "give memory back"},
    {CALL(madvise), {IS(2, advice, MADV_DONTNEED)}, .why = "malloc gives pages back"},
    {CALL(brk), .why = "malloc"},

    {CALL(epoll_wait), .why = "the event loop"},
    {CALL(epoll_ctl), .why = "watch a host descriptor"},
    {CALL(timerfd_settime), .why = "the earliest timer"},
    {CALL(ppoll), .why = "ask whether a host descriptor is ready"},
    {CALL(restart_syscall), .why = "a timed wait resumes this way after a stop"},

    {CALL(sendmsg),
     {WITHIN(2, flags, MSG_NOSIGNAL | MSG_DONTWAIT)},
     .why = "ask the warden, and write to outbound streams; no MSG_FASTOPEN, which connects"},
    {CALL(recvmsg),
     {WITHIN(2, flags, MSG_DONTWAIT | MSG_CMSG_CLOEXEC | MSG_PEEK | MSG_TRUNC)},
     .why = "hear the warden and the templates, and read outbound streams"},
    {CALL(shutdown), .why = "half-close an outbound stream"},

    {CALL(tgkill),
     {IS(2, signal, SIGURG, 0)},
     .why = "kick a guest thread, or see that it is gone; SIGURG is ignored by default"},
    {CALL(waitid), .why = "reap guests"},
    {CALL(clone),
     {IS(0, flags,
         CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD | CLONE_SYSVSEM |
             CLONE_SETTLS | CLONE_PARENT_SETTID | CLONE_CHILD_CLEARTID)},
     .why = "a lane's thread; never a process"},
    {CALL(sched_yield), .why = "the poller offers its core to others"},
    {CALL(clock_gettime), .why = "the guests' CPU clocks"},
    {CALL(getrandom), .why = "the guests' randomness, and hash seeds"},
    {CALL(exit_group), .why = "end"},

    {CALL(clone3), .verdict = ANSWER, .error = ENOSYS,
     .why = "a filter cannot read its flags; glibc falls back on clone"},
    {CALL(rt_sigaction), .verdict = ANSWER, .error = EPERM,
     .why = "pthread_create prepares for setuid, which the sentry never calls"},
    {CALL(rt_sigprocmask), .verdict = ANSWER, .error = EPERM,
     .why = "pthread_create blocks signals for a moment; the sentry has no handler"},
    {CALL(set_robust_list), .verdict = ANSWER, .error = ENOSYS,
     .why = "a new thread offers one; the sentry has no robust mutex"},
    {CALL(rseq), .verdict = ANSWER, .error = 0,
     .why = "glibc aborts if a new thread cannot register; the sentry never reads the area"},
    {CALL(mremap), .verdict = ANSWER, .error = ENOMEM, .why = "realloc tries it, and then copies"},
    {CALL(sysinfo), .verdict = ANSWER, .error = ENOSYS,
     .why = "qsort asks how much memory there is"},
};

const struct table sentry_calls = {rules, ARRAY_SIZE(rules)};
