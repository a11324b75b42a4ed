#include "warden/confine/guests.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/pidfd.h>
#include <sys/wait.h>

#include "base/host/descriptor.h"
#include "base/host/procfs.h"

#ifndef NS_GET_PID_FROM_PIDNS
#define NS_GET_PID_FROM_PIDNS _IOR(0xb7, 0x6, int) /* Linux 6.11 */
#define NS_GET_PID_IN_PIDNS   _IOR(0xb7, 0x8, int)
#endif

#define HINT_COUNT 4096

static pid_t sentry;
static bool own_namespace;
static unsigned freeze_reasons;
static nanos frozen_at, frozen_for;

void guests_adopt(pid_t pid, bool in_pid_namespace)
{
    sentry = pid;
    own_namespace = in_pid_namespace;
}

pid_t guests_sentry(void)
{
    return sentry;
}

int compare_pids(const void *a, const void *b)
{
    return (*(const pid_t *)a > *(const pid_t *)b) - (*(const pid_t *)a < *(const pid_t *)b);
}

/* Every guest is cloned with CLONE_PARENT, so the sentry's first thread is parent to them all. */
int guests_list(struct pids *out)
{
    static struct text found;

    text_release(&found);
    int error = proc_children(sentry, sentry, &found);
    *out = (struct pids){(const pid_t *)(void *)found.data, found.len / sizeof(pid_t)};
    return error;
}

/* The last of a thread's ids is the one that the sentry knows. 0 if it is gone. */
static pid_t inner_id(pid_t tid)
{
    char status[PROC_TEXT_BYTES], *end;
    pid_t id = 0;

    proc_read(status, "/proc/%d/task/%d/status", tid, tid);
    for (const char *at = proc_field(status, "NSpid:"); at && *at == '\t'; at = end)
        id = (pid_t)strtol(at, &end, 10);
    return id;
}

/* The id on the namespace's other side, -ESRCH, or -ENOTTY if the kernel is too old to say. */
static pid_t translate(unsigned long direction, pid_t from)
{
    static int pid_ns = -1;

    if (from <= 0 || !own_namespace)
        return from > 0 ? from : -ESRCH;
    if (pid_ns < 0)
        pid_ns = open_formatted(O_RDONLY, "/proc/%d/ns/pid", sentry);
    pid_t id = ioctl(pid_ns, direction, from);
    return id > 0 ? id : errno == ESRCH ? -ESRCH : -ENOTTY;
}

pid_t guests_inner_id(pid_t pid)
{
    pid_t inner = translate(NS_GET_PID_IN_PIDNS, pid);

    return inner == -ENOTTY ? inner_id(pid) : MAX(inner, 0);
}

/* Remembers every id that it passes, so that finding each of many in turn is not quadratic. */
static pid_t search(pid_t inner, struct pids candidates)
{
    static pid_t hints[HINT_COUNT];
    pid_t hint = hints[inner % HINT_COUNT];

    for (size_t i = 0; i < candidates.count; i++)
        if (candidates.items[i] == hint && inner_id(hint) == inner)
            return hint;
    for (size_t i = candidates.count; i-- > 0;) {
        pid_t id = inner_id(candidates.items[i]);
        hints[id % HINT_COUNT] = candidates.items[i];
        if (id == inner)
            return candidates.items[i];
    }
    return -ESRCH;
}

pid_t guests_find(pid_t inner_pid)
{
    struct pids all;
    pid_t pid = translate(NS_GET_PID_FROM_PIDNS, inner_pid);

    if (pid == -ENOTTY)
        pid = guests_list(&all) ? -ESRCH : search(inner_pid, all);
    /* tgkill tells a process from a thread, and so also keeps the sentry's own threads out. */
    bool is_guest = pid > 0 && pid != sentry && getpgid(pid) == sentry && tgkill(pid, pid, 0) == 0;
    return is_guest ? pid : -ESRCH;
}

pid_t guests_find_thread(pid_t pid, pid_t inner_tid)
{
    pid_t tid = translate(NS_GET_PID_FROM_PIDNS, inner_tid);

    if (tid == -ENOTTY) {
        AUTO_DIR DIR *tasks = proc_open_directory(pid, "task");
        AUTO_TEXT struct text all = {0};
        while ((tid = proc_next_number(tasks)) > 0)
            text_append(&all, &tid, sizeof tid);
        tid =
            search(inner_tid, (struct pids){(const pid_t *)(void *)all.data, all.len / sizeof tid});
    }
    return tid > 0 && tgkill(pid, tid, 0) == 0 ? tid : -ESRCH;
}

/* Checks the group again with the process pinned: the sentry could have reaped it meanwhile. */
void guests_kill(pid_t pid)
{
    AUTO_CLOSE int pidfd = pidfd_open(pid, 0);

    if (pidfd < 0 && errno == ESRCH)
        return;
    if (getpgid(pid) == sentry && pidfd_send_signal(pidfd, SIGKILL, NULL, 0) && errno != ESRCH)
        kill(pid, SIGKILL); /* an outer filter refuses pidfds */
}

static void signal_all(int signal)
{
    /* The group's number cannot be reused while the sentry is unreaped. */
    if (sentry)
        kill(-sentry, signal);
}

static bool sentry_runs(unsigned reasons)
{
    const unsigned needed = FREEZE_RECLAIMING | FREEZE_FLUSHING | FREEZE_ENDING;
    const unsigned unwatched = FREEZE_JOB_CONTROL | FREEZE_STDERR_FULL | FREEZE_WARDEN_BUSY;

    return !reasons || ((reasons & needed) && !(reasons & unwatched));
}

static void set_freeze_reasons(unsigned reasons)
{
    bool sentry_ran = sentry_runs(freeze_reasons);

    if (reasons && !freeze_reasons) {
        frozen_at = time_now();
        signal_all(SIGSTOP);
        sentry_ran = false;
    }
    if (!reasons && freeze_reasons) {
        signal_all(SIGCONT);
        frozen_for += time_now() - frozen_at;
    } else if (sentry && sentry_runs(reasons) != sentry_ran) {
        kill(sentry, sentry_ran ? SIGSTOP : SIGCONT);
    }
    freeze_reasons = reasons;
}

void guests_freeze(enum freeze_reason reason)
{
    set_freeze_reasons(freeze_reasons | reason);
}

void guests_thaw(enum freeze_reason reason)
{
    set_freeze_reasons(freeze_reasons & ~reason);
}

void guests_wake_sentry(void)
{
    struct pids children;

    if (!sentry)
        return;
    kill(sentry, SIGCONT);
    /* An only child is the zygote. If it was stopped before its exec, the sentry waits in vfork. */
    if (guests_list(&children) == 0 && children.count == 1)
        kill(children.items[0], SIGCONT);
}

nanos guests_thawed_time(void)
{
    return (freeze_reasons ? frozen_at : time_now()) - frozen_for;
}

void guests_destroy(void)
{
    signal_all(SIGKILL);
    /* The warden is a subreaper, so the sentry's children become its own. */
    while (sentry && (waitpid(-sentry, NULL, __WALL) > 0 || errno == EINTR))
        continue;
    sentry = 0;
}
