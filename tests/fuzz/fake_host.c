#include "tests/fuzz/fake_host.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/account.h"
#include "base/envelope.h"
#include "sentry/control/kernel.h"
#include "sentry/platform/listener.h"
#include "tests/fuzz/world.h"
#include "vfs/core/caller.h"

#define THREADS_MAX 64
#define ZYGOTE      0x1000000 /* above the host's highest pid */
#define TEMPLATE    (ZYGOTE + 1)
#define FIRST_TID   (ZYGOTE + 2)

/* A host thread, and its stub. Its tid is also the id of its notifications. */
struct fake_thread {
    enum {
        BLANK,
        RUNNING,
        CALLING,
        RESTING,
        ZOMBIE,
        GONE
    } state;
    pid_t pid, tid;
    struct mailbox *mailbox;
    uint64_t args[6];
    long answer;
    bool continued;
};

_Alignas(uint64_t) uint8_t guest_bytes[GUEST_MEMORY_BYTES];

static struct {
    struct fake_thread threads[THREADS_MAX];
    size_t count;
    struct lane *lane;
    int report_socket;
    unsigned clones_refused;
    bool blank_wanted, sentry_ended;
    nanos now;
} host;

static struct fake_thread *find(uint64_t tid)
{
    uint64_t index = tid - FIRST_TID;
    return index < host.count && host.threads[index].state != GONE ? &host.threads[index] : NULL;
}

/* `pid` is 0 for a new process. NULL if the host has no room. */
static struct fake_thread *create(pid_t pid)
{
    if (host.count == THREADS_MAX)
        return NULL;
    pid_t tid = FIRST_TID + (pid_t)host.count;
    host.threads[host.count] = (struct fake_thread){.pid = pid ?: tid, .tid = tid};
    return &host.threads[host.count++];
}

static void end_process(pid_t pid)
{
    for (struct fake_thread *thread = host.threads; thread < host.threads + host.count; thread++)
        if (thread->pid == pid && thread->state != GONE)
            thread->state = thread->tid == pid ? ZOMBIE : GONE;
    raise(SIGCHLD);
}

/* ---- The stubs. ---- */

static void notify(pid_t tid, int nr, const uint64_t args[6])
{
    struct seccomp_notif notification = {.id = tid, .pid = tid, .data.nr = nr};
    memcpy(notification.data.args, args, sizeof notification.data.args);
    platform_on_notification(host.lane, &notification);
    loop_unlock();
    loop_lock();
}

static void begin_call(struct fake_thread *thread, uint32_t nr, const uint64_t args[6])
{
    thread->state = CALLING;
    memcpy(thread->args, args, sizeof thread->args);
    thread->mailbox->nr = nr;
    thread->mailbox->sequence++;
    notify(thread->tid, SYS_getppid, args);
}

static bool start_child(struct fake_thread *parent, const struct clone_order *order)
{
    bool process = order->kind == CHILD_PROCESS;
    parent->continued = false;
    notify(parent->tid, SYS_clone, (uint64_t[6]){process ? HOST_CLONE_PROCESS : HOST_CLONE_THREAD});
    struct fake_thread *child =
        parent->continued && !host.clones_refused ? create(process ? 0 : parent->pid) : NULL;
    host.clones_refused -= host.clones_refused > 0;
    if (!child)
        return false;
    child->mailbox = order->mailbox;
    notify(child->tid, SYS_getppid, (uint64_t[6]){(uint64_t)order->mailbox, HELLO_MAGIC});
    child->state = child->answer > 0 ? RUNNING : GONE;
    return true;
}

static void clone_as_ordered(struct fake_thread *parent)
{
    const struct clone_order order = parent->mailbox->clone;
    if (order.kind == CHILD_RESTING_THREAD) {
        for (size_t i = 0; i < host.count; i++)
            if (host.threads[i].state == RESTING && host.threads[i].mailbox == order.mailbox)
                host.threads[i].state = RUNNING;
    } else if (!start_child(parent, &order)) {
        begin_call(parent, CALL_CLONE_FAILED, (uint64_t[6]){-EAGAIN});
        return;
    }
    if (order.vfork)
        begin_call(parent, CALL_VFORK_WAIT, (uint64_t[6]){order.tid});
}

/* Only the last order of a reply changes what the sentry hears next. */
static void follow_orders(struct fake_thread *thread)
{
    struct mailbox *mailbox = thread->mailbox;
    uint32_t count = mailbox->order_count;
    REQUIRE(count <= ORDER_MAX);
    mailbox->order_count = 0;
    thread->state = RUNNING;
    switch (count ? mailbox->orders[count - 1].kind : ORDER_START) {
    case ORDER_CLONE:
        clone_as_ordered(thread);
        break;
    case ORDER_LOADED:
        begin_call(thread, CALL_LOADED, (uint64_t[6]){0});
        break;
    case ORDER_REST:
        thread->state = RESTING;
        break;
    case ORDER_EXIT_THREAD:
        thread->state = GONE;
        break;
    case ORDER_EXIT_PROCESS:
        end_process(thread->pid);
        break;
    default:
        break;
    }
}

/* True if the thread had something to do. */
static bool advance(struct fake_thread *thread)
{
    if (thread->state == BLANK && thread->answer < 0) {
        end_process(thread->pid);
    } else if (thread->state == BLANK && thread->answer > 0) {
        thread->mailbox = (struct mailbox *)thread->answer;
        follow_orders(thread);
    } else if (thread->state == CALLING && thread->mailbox->done == thread->mailbox->sequence) {
        follow_orders(thread);
    } else if (thread->state == RUNNING && thread->mailbox->attention) {
        begin_call(thread, CALL_SIGNALS, (uint64_t[6]){0});
    } else {
        return false;
    }
    return true;
}

static bool fork_blank(void)
{
    if (!host.blank_wanted)
        return false;
    host.blank_wanted = false;
    struct fake_thread *blank = create(0);
    if (blank)
        notify(blank->tid, SYS_getppid, (uint64_t[6]){0, HELLO_MAGIC});
    notify(TEMPLATE, SYS_clone,
           (uint64_t[6]){HOST_CLONE_PROCESS, [5] = blank ? blank->pid : -EAGAIN});
    return true;
}

static void settle(void)
{
    bool moved = true;
    for (int round = 0; moved && round < 16; round++) {
        moved = fork_blank();
        for (size_t i = 0; i < host.count; i++) {
            moved |= advance(&host.threads[i]);
            if (host.threads[i].state == ZOMBIE)
                world_run_loop();
        }
    }
}

/* The `which`th thread in that state, counting round; or NULL. */
static struct fake_thread *pick(unsigned which, unsigned state)
{
    struct fake_thread *found[THREADS_MAX];
    size_t count = 0;
    for (size_t i = 0; i < host.count; i++)
        if (host.threads[i].state == state)
            found[count++] = &host.threads[i];
    return count ? found[which % count] : NULL;
}

long fake_call(unsigned which, uint32_t nr, const uint64_t args[6])
{
    struct fake_thread *thread = pick(which, RUNNING);
    if (!thread)
        return -ESRCH;
    begin_call(thread, nr, args);
    long result = thread->mailbox->result;
    settle();
    return result;
}

struct mailbox *fake_mailbox(unsigned which)
{
    struct fake_thread *thread = pick(which, RUNNING);
    return thread ? thread->mailbox : NULL;
}

void fake_interrupt(unsigned which)
{
    struct fake_thread *thread = pick(which, CALLING);
    if (thread)
        notify(thread->tid, SYS_getppid, thread->args);
    settle();
}

void fake_kill(unsigned which)
{
    struct fake_thread *thread = pick(which / 2, which % 2 ? CALLING : RUNNING);
    if (thread)
        end_process(thread->pid);
    settle();
}

void fake_kill_process(pid_t pid)
{
    if (find(pid))
        end_process(pid);
}

void fake_pass_time(nanos time)
{
    if (host.sentry_ended)
        return;
    host.now += time;
    timers_run(host.now);
    world_run_loop();
    settle();
}

void fake_refuse_clones(unsigned count)
{
    host.clones_refused = count;
}

/* ---- Starting and stopping. ---- */

bool fake_boot(struct kernel_settings wanted)
{
    memset(&host, 0, sizeof host);
    memset(guest_bytes, 0, sizeof guest_bytes);
    host.now = 100000000 * SECOND; /* so far ahead that the loop's real alarm never rings */

    settings = wanted;
    account_set_limit(ACCOUNT_MEMORY, 40 * MIB);
    account_set_limit(ACCOUNT_DISK, 20 * MIB);
    account_set_limit(ACCOUNT_THREADS, 12);
    account_set_limit(ACCOUNT_HOST_FDS, 64);
    loop_lock();
    return kernel_init(-1) == 0;
}

void fake_start_lane(void)
{
    struct lane_report report = {.vdso = 0x7f0000000000};
    struct iovec part = {&report, sizeof report};
    REQUIRE(envelope_send(host.report_socket, &part, 1, open("/dev/null", O_RDONLY), 0) >= 0);
    world_run_loop();
    notify(TEMPLATE, SYS_clone, (uint64_t[6]){HOST_CLONE_PROCESS});
    settle();
}

void fake_sentry_ended(void)
{
    host.sentry_ended = true;
    world_forgive_leaks(); /* its stack is gone */
}

bool fake_sentry_runs(void)
{
    return !host.sentry_ended;
}

void fake_kill_all(void)
{
    for (size_t i = 0; i < host.count; i++)
        if (host.threads[i].state != BLANK && host.threads[i].state != GONE)
            end_process(host.threads[i].pid);
    fake_pass_time(0);
}

void fake_halt(void)
{
    caller = NULL;
    loop_unlock();
    world_end();
}

/* ---- In place of sentry/platform/listener.c. ---- */

int listener_start(struct lane *lane)
{
    host.lane = lane;
    return 0;
}

void listener_bring_here(uint64_t notification)
{
}

int sentry_thread_start(void *(*run)(void *), void *argument)
{
    return -EAGAIN;
}

void lane_answer(struct lane *lane, uint64_t notification, long value)
{
    struct fake_thread *thread = find(notification);
    if (thread && value == ANSWER_CONTINUE)
        thread->continued = true;
    else if (thread)
        thread->answer = value;
    host.blank_wanted |= value == ANSWER_CONTINUE && notification == TEMPLATE;
}

bool listener_begin_send(void)
{
    return true;
}

void listener_end_send(void)
{
}

/* Wall 1 counts on this: a guest is lent only memfds, and regular files that it cannot write. */
int listener_send_fd(int listener, uint64_t notification, int fd, int at)
{
    struct stat status;
    REQUIRE(fstat(fd, &status) == 0 && S_ISREG(status.st_mode));
    REQUIRE(status.st_nlink == 0 || (fcntl(fd, F_GETFL) & O_ACCMODE) == O_RDONLY);
    return 0;
}

/* ---- The linker sends the sentry's host calls here. ---- */

static ssize_t copy(pid_t pid, const struct iovec *here, const struct iovec *there, bool storing)
{
    uint64_t at = (uint64_t)there->iov_base - GUEST_MEMORY;
    size_t len = MIN(here->iov_len, there->iov_len);
    if (find(pid) && storing && (uint64_t)there->iov_base >> 44 == GUEST_STACK_TOP >> 44)
        return (ssize_t)len;
    if (!find(pid) || at >= GUEST_MEMORY_BYTES) {
        errno = find(pid) ? EFAULT : ESRCH;
        return -1;
    }
    len = MIN(len, GUEST_MEMORY_BYTES - at);
    memcpy(storing ? guest_bytes + at : here->iov_base, storing ? here->iov_base : guest_bytes + at,
           len);
    return (ssize_t)len;
}

ssize_t __wrap_process_vm_readv(pid_t pid, const struct iovec *here, size_t here_count,
                                const struct iovec *there, size_t there_count, size_t flags)
{
    REQUIRE(here_count == 1 && there_count == 1);
    return copy(pid, here, there, false);
}

ssize_t __wrap_process_vm_writev(pid_t pid, const struct iovec *here, size_t here_count,
                                 const struct iovec *there, size_t there_count, size_t flags)
{
    REQUIRE(here_count == 1 && there_count == 1);
    return copy(pid, here, there, true);
}

/* The zygote never makes a second lane. */
int __wrap_tgkill(pid_t pid, pid_t tid, int signal)
{
    errno = ESRCH;
    return find(tid) && find(tid)->pid == pid ? 0 : -1;
}

int __wrap_waitid(idtype_t type, id_t pid, siginfo_t *info, int options)
{
    errno = ECHILD;
    return find(pid) && find(pid)->pid == (pid_t)pid ? 0 : -1;
}

/* The sentry makes two calls this way: a futex wake, which no fake needs, and waitid. */
long __wrap_syscall(long nr, long type, long pid, siginfo_t *info, long options,
                    struct rusage *usage)
{
    struct fake_thread *zombie = nr == SYS_waitid ? pick(0, ZOMBIE) : NULL;
    REQUIRE(nr == SYS_waitid || nr == SYS_futex);
    if (zombie) {
        zombie->state = GONE;
        *info = (siginfo_t){.si_code = CLD_EXITED};
        info->si_pid = zombie->pid;
        *usage = (struct rusage){0};
    }
    return 0;
}

/* A guest may not bring the sentry to this. */
_Noreturn void __wrap__exit(int status)
{
    abort();
}

pid_t __wrap_vfork(void)
{
    return ZYGOTE;
}

static void ignore_exit(void *context, int status)
{
}

pid_t __real_kernel_spawn(struct spawn *spawn);

/* The sandbox outlives its first process, as a live one does. */
pid_t __wrap_kernel_spawn(struct spawn *spawn)
{
    spawn->exited = spawn->context ? spawn->exited : ignore_exit;
    return __real_kernel_spawn(spawn);
}

/* The only pair that the sentry makes is the zygote's. */
int __wrap_socketpair(int domain, int type, int protocol, int ends[2])
{
    REQUIRE(__real_socketpair(domain, type, protocol, ends) == 0);
    host.report_socket = dup(ends[1]);
    return 0;
}

nanos __wrap_time_now(void)
{
    return host.now += MICROSECOND;
}
