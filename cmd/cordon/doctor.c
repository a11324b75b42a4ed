/* `cordon doctor`: tries each protection, and says what its absence costs. */
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/io_uring.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/host/helper.h"
#include "base/host/message.h"
#include "base/host/procfs.h"
#include "base/host/status.h"
#include "base/landlock.h"
#include "cmd/commands.h"
#include "cmd/plan/plan.h"
#include "warden/confine/cgroup.h"
#include "warden/confine/confine.h"

#ifndef SECCOMP_IOCTL_NOTIF_SET_FLAGS
#define SECCOMP_IOCTL_NOTIF_SET_FLAGS SECCOMP_IOW(4, __u64)
#endif
#define SYNC_WAKE_UP 1UL

static bool unusable;

static void show(const char *name, bool granted, const char *cost)
{
    printf("%-24s%s%s\n", name, granted ? "yes" : "no   ", granted ? "" : cost);
}

static void require(const char *name, bool granted, const char *why)
{
    show(name, granted, word_printf("nothing can run: %s", why));
    unusable |= !granted;
}

/* A probe changes its process for good, so each gets one of its own. It returns 0 or an errno. */
static int in_child(int (*probe)(void))
{
    int status;
    pid_t child = fork();

    if (child == 0)
        _exit(probe());
    if (child < 0 || waitpid(child, &status, 0) < 0)
        return errno;
    return WIFEXITED(status) ? WEXITSTATUS(status) : EPERM;
}

static int open_listener(void)
{
    struct sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);

    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    return (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER,
                        &(struct sock_fprog){1, &allow});
}

static int probe_listener(void)
{
    return open_listener() < 0 ? errno : 0;
}

static int probe_sync_wake(void)
{
    return ioctl(open_listener(), SECCOMP_IOCTL_NOTIF_SET_FLAGS, SYNC_WAKE_UP) ? errno : 0;
}

static int probe_io_uring(void)
{
    return syscall(SYS_io_uring_setup, 1, &(struct io_uring_params){0}) < 0 ? errno : 0;
}

static bool can_read_child(void)
{
    char byte = 0, yama[PROC_TEXT_BYTES];
    struct iovec one = {&byte, 1};

    /* The sentry has no capability, so from scope 2 up Yama refuses it even under root. */
    proc_read(yama, "/proc/sys/kernel/yama/ptrace_scope");
    return yama[0] < '2' && process_vm_readv(getpid(), &one, 1, &one, 1, 0) == 1;
}

static bool has_helper(const char *name)
{
    int fd = helper_open(name);
    return fd >= 0 && close(fd) == 0;
}

static void examine_wall_1(void)
{
    int error = in_child(probe_listener);

    require("seccomp notification", !error,
            error == EBUSY ? "another seccomp supervisor already watches this process"
                           : "wall 1 needs Linux 5.15 with seccomp filters");
    require("guest memory access", can_read_child(),
            "process_vm_readv is refused; set kernel.yama.ptrace_scope to 0 or 1");
    require("process listing",
            access(word_printf("/proc/self/task/%d/children", getpid()), R_OK) == 0,
            "limits need /proc, and a kernel with CONFIG_PROC_CHILDREN");
    require("installation",
            has_helper("cordon-sentry") && has_helper("cordon-stub") &&
                has_helper("cordon-terminal"),
            "cordon-sentry, cordon-stub or cordon-terminal is missing");
}

static void examine_wall_2(void)
{
    struct confinement trial = {.program = -1, .view = &(struct view){0}};
    struct wall wall = {0};

    for (int fd = 0; fd < SENTRY_FD_FIRST_FREE; fd++)
        trial.fds[fd] = fd;
    trial.fds[STDIN_FILENO] = STDOUT_FILENO;
    fflush(stdout);
    pid_t pid = confine_spawn(&trial, &wall);
    if (pid > 0)
        waitpid(pid, NULL, 0);

    int abi = wall.landlock_abi;
    bool namespaces = pid > 0 && wall.namespaces;
    require("wall 2", pid > 0, "it needs Landlock or namespaces");
    show("Landlock", abi >= LANDLOCK_FILES,
         "only a mount namespace keeps the sentry to the shares");
    show("Landlock network rules", abi >= LANDLOCK_NETWORK,
         "one defence fewer keeps the sentry off the network; it needs Linux 6.7");
    show("Landlock signal scope", abi >= LANDLOCK_SCOPES,
         namespaces ? "nothing, since a pid namespace does the same"
                    : "a broken sentry could send SIGURG to your other processes");
    show("namespaces", namespaces, "one defence fewer between a broken sentry and the host");
}

static void examine_extras(void)
{
    bool cgroup = cgroup_create(GIB);

    cgroup_remove();
    show("memory cgroup", cgroup, "--memory rests on sampling, and can be overshot briefly");
    show("synchronous wake-up", !in_child(probe_sync_wake),
         "syscalls that reach the sentry are slower; it needs Linux 6.6");
    show("io_uring", !in_child(probe_io_uring), "plain host calls serve instead");
    show("rewriter", has_helper("cordon-rewrite"), "every syscall pays for a trap");
}

int command_doctor(char **words)
{
    bool closed_stdio[3];

    if (words[0])
        return complain(STATUS_FAILED, "doctor takes no arguments");
    if (reserve_fds(closed_stdio))
        return STATUS_FAILED;
    signal(SIGCHLD, SIG_DFL);
    examine_wall_1();
    examine_wall_2();
    examine_extras();
    puts(unusable ? "\ncordon cannot run on this host." : "\ncordon can run on this host.");
    return unusable ? STATUS_FAILED : 0;
}
