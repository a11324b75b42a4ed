#include "warden/confine/confine.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <signal.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/host/descriptor.h"
#include "base/host/message.h"
#include "base/host/process.h"
#include "base/landlock.h"

#define NAMESPACES  (CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS)
#define STACK_BYTES (64 * 1024)
#define FD_TABLE    1024

/* The child runs in the warden's memory, with the warden asleep, until it executes or fails. */
struct attempt {
    const struct confinement *confinement;
    struct wall wall;
    int ruleset;
    uid_t uid;
    gid_t gid;
    uint32_t capabilities; /* that it keeps */
    int lifelines[2][2];   /* pipes, when there is no pid namespace */

    const char *failed_step;
    int error;
};

static int map_id(const char *path, id_t id)
{
    char line[32];

    snprintf(line, sizeof line, "%u %u 1", id, id);
    return proc_write(path, line);
}

static int map_ids(struct attempt *attempt)
{
    if (!(attempt->wall.namespaces & CLONE_NEWUSER))
        return 0;
    return map_id("/proc/self/uid_map", attempt->uid)
               ?: proc_write("/proc/self/setgroups", "deny")
               ?: map_id("/proc/self/gid_map", attempt->gid);
}

/* When one end of the pipe closes, the kernel kills our process group on behalf of the other. */
static int arm(int fd)
{
    bool failed = fcntl(fd, F_SETOWN, -getpid()) || fcntl(fd, F_SETSIG, SIGKILL) ||
                  fcntl(fd, F_SETFL, O_ASYNC);
    return failed ? -errno : 0;
}

/*
 * The warden holds both ends of the first pipe, out of the sentry's reach, and they may close in
 * either order. The sentry holds the writing end of the second.
 */
static int start_session(struct attempt *attempt)
{
    if (setsid() < 0)
        return -errno;
    if (attempt->wall.namespaces & CLONE_NEWPID)
        return 0;
    return arm(attempt->lifelines[0][0]) ?: arm(attempt->lifelines[0][1])
                                          ?: arm(attempt->lifelines[1][0]);
}

static int set_resources(struct attempt *attempt)
{
    const struct confinement *confinement = attempt->confinement;

    /* 1, because a crash helper on a pipe ignores 0. That is all a hard limit of 0 leaves. */
    if (setrlimit(RLIMIT_CORE, &(struct rlimit){1, 1}) && errno != EPERM)
        return -errno;
    if (confinement->cpus && sched_setaffinity(0, sizeof(cpu_set_t), confinement->cpus))
        return -errno;

    /* Both only add to what sampling enforces, so a host may refuse them. */
    proc_set_oom_score(0, confinement->oom_score);
    if (confinement->cgroup)
        proc_write(confinement->cgroup, "0");
    return raise_limit(RLIMIT_NOFILE) ?: raise_limit(RLIMIT_FSIZE);
}

/* Replaces a shared directory's descriptor with a read-only mount of it, whose ".." is itself. */
static int detach(const struct view_entry *entry)
{
    struct mount_attr attr = {
        .attr_set = MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV,
        .propagation = MS_PRIVATE,
    };
    struct stat shared, found;
    int tree =
        open_tree(AT_FDCWD, entry->host_path, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE);

    if (tree < 0 || mount_setattr(tree, "", AT_EMPTY_PATH | AT_RECURSIVE, &attr, sizeof attr) ||
        fstat(entry->launch.fd, &shared) || fstat(tree, &found))
        return -errno;
    if (shared.st_dev != found.st_dev || shared.st_ino != found.st_ino)
        return -ESTALE;
    return dup2(tree, entry->launch.fd) < 0 || close(tree) ? -errno : 0;
}

static bool shares_root(const struct view *view)
{
    return view->count && view->entries[0].launch.kind == ENTRY_HOST;
}

/*
 * A root is often a stranger's archive, unpacked with its device nodes, and Landlock would let
 * those be read like any file. This is a defence for hosts that grant mounts.
 */
static int disable_devices(struct attempt *attempt)
{
    const struct view *view = attempt->confinement->view;

    if (!attempt->wall.landlock_abi || !shares_root(view))
        return 0;
    const char *root = view->entries[0].host_path;
    for (const struct view_entry *entry = view->entries; entry < view->entries + view->count;
         entry++)
        if (entry->is_directory && strncmp(entry->host_path, root, strlen(root)) == 0)
            detach(entry);
    return 0;
}

/* Stands in for Landlock: leaves no way to name a file but through the shares. */
static int keep_only_shares(struct attempt *attempt)
{
    const struct view *view = attempt->confinement->view;

    if (attempt->wall.landlock_abi)
        return 0;
    for (size_t i = 0; i < view->count; i++) {
        int error = view->entries[i].is_directory ? detach(&view->entries[i]) : 0;
        if (error)
            return error;
    }

    int context = fsopen("tmpfs", FSOPEN_CLOEXEC);
    if (context < 0 || fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0))
        return -errno;
    int empty = fsmount(context, FSMOUNT_CLOEXEC, MOUNT_ATTR_RDONLY);
    return empty < 0 || fchdir(empty) || chroot(".") ? -errno : 0;
}

static int drop_privileges(struct attempt *attempt)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct kept[2] = {
        {.effective = attempt->capabilities, .permitted = attempt->capabilities},
    };

    /* With no_new_privs, not even root regains a capability by executing. */
    bool failed = prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || syscall(SYS_capset, &header, kept) ||
                  prctl(PR_SET_PDEATHSIG, SIGKILL) || chdir("/");
    return failed ? -errno : 0;
}

static int enter_landlock(struct attempt *attempt)
{
    return attempt->wall.landlock_abi ? landlock_enter(attempt->ruleset) : 0;
}

static int arrange_fds(struct attempt *attempt)
{
    const struct confinement *confinement = attempt->confinement;
    const struct view *view = confinement->view;

    for (int fd = 0; fd < SENTRY_FD_FIRST_FREE; fd++)
        if (confinement->fds[fd] != fd && dup2(confinement->fds[fd], fd) < 0)
            return -errno;
    if (close_range(SENTRY_FD_FIRST_FREE, ~0U, CLOSE_RANGE_CLOEXEC))
        return -errno;
    for (size_t i = 0; i < view->count; i++)
        if (entry_has_fd(&view->entries[i].launch))
            fcntl(view->entries[i].launch.fd, F_SETFD, 0);
    if (!(attempt->wall.namespaces & CLONE_NEWPID))
        fcntl(attempt->lifelines[1][1], F_SETFD, 0);

    /* Growing the table takes milliseconds once a process has threads, and no time before. */
    fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, FD_TABLE - 1);
    return 0;
}

static int reset_signals(struct attempt *attempt)
{
    sigset_t none;

    for (int number = 1; number < NSIG; number++)
        sigaction(number, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    sigemptyset(&none);
    return sigprocmask(SIG_SETMASK, &none, NULL) ? -errno : 0;
}

static int execute(struct attempt *attempt)
{
    char name[] = "cordon-sentry";
    char *argv[] = {name, NULL}, *no_environment[] = {NULL};

    if (attempt->confinement->program < 0)
        return 0;
    execveat(attempt->confinement->program, "", argv, no_environment, AT_EMPTY_PATH);
    return -errno;
}

static const struct {
    int (*run)(struct attempt *attempt);
    const char *what;
} steps[] = {
    {map_ids, "map its ids in a user namespace"},
    {start_session, "start a session"},
    {set_resources, "set its resource limits"},
    {disable_devices, "disable the root's devices"},
    {keep_only_shares, "mount the shares apart from the host's tree"},
    {drop_privileges, "drop its privileges"},
    {enter_landlock, "enter Landlock"},
    {arrange_fds, "pass on its descriptors"},
    {reset_signals, "reset its signals"},
    {execute, "execute the sentry"},
};

static int run_child(void *argument)
{
    struct attempt *attempt = argument;

    for (size_t i = 0; !attempt->error && i < ARRAY_SIZE(steps); i++) {
        attempt->failed_step = steps[i].what;
        attempt->error = steps[i].run(attempt);
    }
    _exit(attempt->error != 0);
}

static pid_t try_spawn(struct attempt *attempt, int namespaces)
{
    static _Alignas(16) char stack[STACK_BYTES];
    bool needs_lifelines = !(namespaces & CLONE_NEWPID);

    attempt->wall.namespaces = namespaces;
    attempt->error = 0;
    attempt->failed_step = namespaces ? "make namespaces" : "start a process";
    if (needs_lifelines &&
        (pipe2(attempt->lifelines[0], O_CLOEXEC) || pipe2(attempt->lifelines[1], O_CLOEXEC)))
        return -errno;

    pid_t pid = clone(run_child, stack + sizeof stack,
                      namespaces | CLONE_VM | CLONE_VFORK | SIGCHLD, attempt);
    if (pid < 0)
        return -errno;
    if (needs_lifelines)
        close(attempt->lifelines[1][1]);
    if (attempt->error)
        waitpid(pid, NULL, 0);
    return attempt->error ?: pid;
}

/* Root can read other users' files in a directory that it shares, and so must its sentry. */
static uint32_t needed_capabilities(const struct view *view, uint32_t own)
{
    for (size_t i = 0; i < view->count; i++)
        if (view->entries[i].is_directory && !view->entries[i].launch.public_only)
            return (own & 1U << CAP_DAC_READ_SEARCH) ?: own & 1U << CAP_DAC_OVERRIDE;
    return 0;
}

/* Some hosts grant namespaces and then refuse their use, so only a whole attempt tells. */
static pid_t spawn_behind_best_wall(struct attempt *attempt)
{
    uint32_t own = own_capabilities();
    bool landlock = attempt->wall.landlock_abi, admin = own & 1U << CAP_SYS_ADMIN;
    bool mounts = !landlock || (!admin && shares_root(attempt->confinement->view));
    int namespaces = NAMESPACES | (admin ? 0 : CLONE_NEWUSER) | (mounts ? CLONE_NEWNS : 0);

    /* A user namespace would take root's reach from it, so that is a last resort. */
    attempt->capabilities = needed_capabilities(attempt->confinement->view, own);
    pid_t pid = admin || !landlock || !attempt->capabilities ? try_spawn(attempt, namespaces) : -1;
    return pid < 0 && landlock ? try_spawn(attempt, 0) : pid;
}

static bool has_directory_stream(const struct confinement *confinement)
{
    struct stat st;

    for (int fd = 0; fd < 3; fd++)
        if (fstat(confinement->fds[fd], &st) == 0 && S_ISDIR(st.st_mode))
            return true;
    return false;
}

/* Lets the view be read and the two programs be run, and nothing else. */
static int add_rules(int ruleset, const struct confinement *confinement)
{
    const struct view *view = confinement->view;
    int error = MIN(ruleset, 0);

    if (!error && confinement->program >= 0)
        error = landlock_allow(ruleset, confinement->program, LANDLOCK_RUN_FILE)
                    ?: landlock_allow(ruleset, confinement->fds[SENTRY_FD_STUB], LANDLOCK_RUN_FILE);

    /* A shared file is open already, and needs no rule. */
    for (size_t i = 0; !error && i < view->count; i++)
        if (view->entries[i].is_directory)
            error = landlock_allow(ruleset, view->entries[i].launch.fd, LANDLOCK_READ_TREE);
    return error;
}

pid_t confine_spawn(const struct confinement *confinement, struct wall *wall)
{
    int abi = landlock_abi();
    AUTO_CLOSE int ruleset = abi ? landlock_ruleset(abi, false) : -1;
    struct attempt attempt = {confinement, .wall.landlock_abi = abi, .ruleset = ruleset,
                              .uid = geteuid(), .gid = getegid()};
    int error = abi ? add_rules(ruleset, confinement) : 0;

    if (error)
        return complain_errno(error, "cannot build the Landlock rules");
    if (!abi && has_directory_stream(confinement))
        return complain(-EISDIR, "a standard stream is a directory, and without Landlock that "
                                 "would open all of the host's files to the sentry");

    pid_t pid = spawn_behind_best_wall(&attempt);
    *wall = attempt.wall;

    if (pid < 0 && !abi)
        return complain(
            pid,
            "nothing can confine the sentry: this host has no Landlock, and the sandbox "
            "cannot %s (%s); enable Landlock or unprivileged user namespaces",
            attempt.failed_step, strerror(-pid));
    return pid < 0 ? complain_errno(pid, "the sandbox cannot %s", attempt.failed_step) : pid;
}
