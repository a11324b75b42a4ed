/*
 * A template waits in a clone, which the sentry lets through when the lane needs a blank. The blank
 * waits in its hello, which is answered when an exec takes it. Neither has run guest code, but any
 * guest on the lane can say hello too, so a blank is known only by its template's word.
 */
#include "sentry/platform/lane.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "abi/warden/client.h"
#include "base/call.h"
#include "base/envelope.h"
#include "sentry/platform/listener.h"

#define BUSY_COST 3

struct lane_report lane_facts;
static struct wait_queue lanes_changed;

static struct lane lanes[LANE_MAX];
static size_t lane_count;

static pid_t zygote_pid; /* 0 once it has been killed */
static bool lane_coming; /* the zygote has been asked for a template */
static bool no_more_lanes;
static bool execs_expected; /* a sandbox that runs one program needs no second blank */

static _Noreturn void fail(const char *what, int error)
{
    if (error == -EBUSY)
        warden_notice("cannot %s: cordon is running under another seccomp supervisor, and the "
                      "kernel allows only one",
                      what);
    else
        warden_notice("cannot %s: %s", what, strerror(-error));
    _exit(1);
}

static bool is_vacant(const struct lane *lane)
{
    if (!lane->closed || !lane->deserted || lane->template_transfer)
        return false;
    list_for_each(process, &host_processes, struct host_process, link) {
        if (process->lane == lane)
            return false;
    }
    return true;
}

/* Takes the place of a lane whose processes are all gone, if there is one. */
static int open_lane(int listener)
{
    struct lane *lane = lanes;
    while (lane < lanes + lane_count && !is_vacant(lane))
        lane++;
    if (listener < 0 || lane == lanes + LANE_MAX)
        return -EMFILE;

    bool reused = lane < lanes + lane_count;
    if (reused)
        close(lane->listener);
    *lane = (struct lane){.listener = listener, .blank_wanted = true};
    int error = listener_start(lane);
    if (error)
        *lane = (struct lane){.listener = -1, .closed = true, .deserted = true};
    lane_count += !error && !reused;
    return error;
}

static void report_arrived(struct watch *watch, unsigned events)
{
    struct lane_report report;
    struct iovec part = {&report, sizeof report};
    int listener;
    long len = envelope_receive(watch->fd, &part, 1, &listener, MSG_DONTWAIT);
    if (len == -EAGAIN)
        return;
    if (len != sizeof report && !lane_count)
        fail("start the stub", -ENOEXEC);
    if (len != sizeof report) {
        watch_stop(watch); /* the zygote has been killed */
        return;
    }

    if (!lane_count)
        lane_facts = report;
    int error = (int)report.status ?: open_lane(listener);
    if (error && !lane_count)
        fail("raise the guest's seccomp filter", error);
    if (error && listener >= 0)
        close(listener);
    no_more_lanes = error;
    lane_coming = false;
    wait_wake(&lanes_changed, WAIT_ANY);
}

static struct watch reports = {.ready = report_arrived};

/* In the vfork child. Every descriptor but these two is closed by the exec. */
static _Noreturn void become_zygote(int stub_fd, int arena_fd, int socket)
{
    static char *const argv[] = {"cordon-guest", NULL};
    if (dup2(arena_fd, ZYGOTE_FD_ARENA) >= 0 && dup2(socket, ZYGOTE_FD_SENTRY) >= 0 &&
        close_range(ZYGOTE_FD_SENTRY + 1, ~0U, CLOSE_RANGE_CLOEXEC) == 0)
        execveat(stub_fd, "", argv, argv + 1, AT_EMPTY_PATH);
    _exit(1);
}

int lanes_init(int stub_fd, int arena_fd)
{
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
        return -errno;
    // NOLINTNEXTLINE(clang-analyzer-security.insecureAPI.vfork): the child only executes the stub
    pid_t pid = vfork();
    if (pid == 0)
        become_zygote(stub_fd, arena_fd, pair[1]); // NOLINT(clang-analyzer-unix.Vfork)
    if (pid < 0)
        return -errno;
    close(pair[1]);
    close(stub_fd);
    zygote_pid = pid;
    lane_coming = true;
    reports.fd = pair[0];
    return watch_set(&reports, EPOLLIN);
}

size_t lanes_list_pids(pid_t *pids)
{
    size_t count = 0;
    if (zygote_pid)
        pids[count++] = zygote_pid;
    for (size_t i = 0; i < lane_count; i++) {
        if (lanes[i].template_pid)
            pids[count++] = lanes[i].template_pid;
        if (lanes[i].blank_pid)
            pids[count++] = lanes[i].blank_pid;
    }
    return count;
}

/* ---- Blanks: each lane keeps one ready. ---- */

static bool should_fork(const struct lane *lane)
{
    return lane->blank_wanted && !lane->blank_forking && lane->template_waiting &&
           !lane->template_transfer;
}

void lane_on_template_filled(struct lane *lane)
{
    if (!should_fork(lane))
        return;
    lane->template_waiting = false;
    lane->blank_forking = true;
    lane_answer(lane, lane->template_clone, ANSWER_CONTINUE);
}

static void fork_blank(struct lane *lane)
{
    if (should_fork(lane) && !fd_cache_fill_template(lane))
        lane_on_template_filled(lane);
}

/* The template has said whom it forked, and that process has yet to say hello. */
static pid_t expected_blank(const struct lane *lane)
{
    return lane->blank_forking && lane->template_waiting ? (pid_t)lane->last_clone_result : 0;
}

static void note_clone_result(struct lane *lane, long result)
{
    /* A clone that a host stop withdrew comes again, with the same result of the one before. */
    if (result < 0 || result == lane->last_clone_result || !host_is_new_process((pid_t)result))
        lane->blank_forking = false;
    if (result < 0) {
        lane->blank_wanted = false;
        lane->blank_error = -ENOMEM;
        wait_wake(&lanes_changed, WAIT_ANY);
    }
    lane->last_clone_result = result;
}

void lane_on_template_clone(struct lane *lane, const struct seccomp_notif *notification)
{
    /* The first clone on a lane is its template's, since nothing else exists yet. */
    if (!lane->template_pid && !lane->closed)
        lane->template_pid = (pid_t)notification->pid;
    if ((pid_t)notification->pid != lane->template_pid) {
        lane_answer(lane, notification->id, -EAGAIN);
        return;
    }

    if (!lane->template_waiting && lane->blank_forking)
        note_clone_result(lane, (long)notification->data.args[5]);
    lane->template_clone = notification->id;
    lane->template_waiting = true;
    if (lane->early_pid)
        lane_on_blank_hello(lane, lane->early_hello, lane->early_pid, lane->blank_core);
    lane->early_pid = 0;
    fork_blank(lane);
}

/* Any process on the lane can say this, so only the template's word shows which is the blank. */
void lane_on_blank_hello(struct lane *lane, uint64_t notification, pid_t pid, uint32_t core)
{
    lane->blank_core = core;
    if (lane->blank_forking && !lane->template_waiting) {
        if (lane->early_pid)
            lane_answer(lane, lane->early_hello, -EINTR); /* to be said again */
        lane->early_pid = pid;
        lane->early_hello = notification;
        return;
    }
    if (pid != lane->blank_pid && pid != expected_blank(lane)) {
        lane_answer(lane, notification, -ESRCH);
        return;
    }
    lane->blank_pid = pid;
    lane->blank_hello = notification;
    lane->blank_forking = lane->blank_wanted = false;
    wait_wake(&lanes_changed, WAIT_ANY);
}

static void want_blank(struct lane *lane)
{
    lane->blank_pid = 0;
    lane->blank_wanted = true;
    fork_blank(lane);
}

void lanes_expect_exec(struct lane *lane)
{
    execs_expected = true;
    if (!lane->blank_pid)
        want_blank(lane);
}

bool lane_has_hung_up(const struct lane *lane)
{
    struct pollfd listener = {.fd = lane->listener};
    return ppoll(&listener, 1, &(struct timespec){0}, NULL) > 0 && (listener.revents & POLLHUP);
}

/* Its guests go on. A blank that it has is told that it is not wanted, and exits. */
static void close_lane(struct lane *lane)
{
    if (lane->blank_pid)
        lane_answer(lane, lane->blank_hello, -ESRCH);
    if (lane->early_pid)
        lane_answer(lane, lane->early_hello, -ESRCH);
    lane->closed = true;
    lane->template_pid = lane->blank_pid = lane->early_pid = 0;
    lane->template_waiting = lane->blank_forking = false;
    no_more_lanes = false;
}

void lanes_on_death(pid_t pid)
{
    report_arrived(&reports, EPOLLIN); /* it may have been a template with something to say */
    if (!lane_count)
        fail("start the stub", -ESRCH);
    if (pid == zygote_pid)
        zygote_pid = 0;
    for (struct lane *lane = lanes; lane < lanes + lane_count; lane++) {
        if (lane->closed)
            continue;
        if (lane->template_pid ? lane->template_pid == pid : lane_has_hung_up(lane)) {
            close_lane(lane);
        } else if (lane->blank_pid == pid || expected_blank(lane) == pid) {
            lane->blank_forking = false;
            want_blank(lane);
        }
    }
    /* A template has no name until it has reported, so this may have been the one that is awaited.
     */
    lane_coming = false;
    wait_wake(&lanes_changed, WAIT_ANY);
}

/* ---- Choosing a lane for a new program. ---- */

void lane_note_caller(struct lane *lane, pid_t tid)
{
    pid_t moving = tid;
    for (size_t i = 0; i < ARRAY_SIZE(lane->recent_callers); i++) {
        pid_t here = lane->recent_callers[i];
        lane->recent_callers[i] = moving;
        if (here == tid)
            return;
        moving = here;
    }
}

/* How many of the threads that called lately are running now. */
static unsigned lane_load(const struct lane *lane)
{
    unsigned load = 0;
    for (size_t i = 0; i < ARRAY_SIZE(lane->recent_callers); i++)
        load += host_running(host_thread_find(lane->recent_callers[i]));
    return load;
}

/* Is one of them, on any lane, running on that core? */
static bool core_is_taken(uint32_t core)
{
    for (const struct lane *lane = lanes; lane < lanes + lane_count; lane++) {
        for (size_t i = 0; i < ARRAY_SIZE(lane->recent_callers); i++) {
            const struct host_thread *host = host_thread_find(lane->recent_callers[i]);
            if (host_running(host) && LOAD_SHARED(host->mailbox->core) == core)
                return true;
        }
    }
    return false;
}

static void ask_for_lane(void)
{
    size_t limit = MIN(2 * (size_t)MAX(settings.cpus, 1), LANE_MAX);
    size_t open = 0;
    for (size_t i = 0; i < lane_count; i++)
        open += !lanes[i].closed;
    if (zygote_pid && !lane_coming && !no_more_lanes && open < limit)
        lane_coming = tgkill(zygote_pid, zygote_pid, SIGURG) == 0;
}

/* The host puts a new program on an idle core. A blank wakes where it slept, unless brought here.
 */
static struct lane *choose_lane(bool stay_here)
{
    struct lane *best = NULL;
    unsigned best_cost = 0;
    for (struct lane *lane = lanes; lane < lanes + lane_count; lane++) {
        bool misplaced = !stay_here && lane->blank_core == current_core();
        unsigned cost = BUSY_COST * lane_load(lane) + (lane->blank_pid ? misplaced : 2);
        if (!lane->closed && (!best || cost < best_cost)) {
            best = lane;
            best_cost = cost;
        }
    }
    /* A program keeps its lane for life, so a new one is worth waiting for. */
    if (!best || best_cost >= BUSY_COST)
        ask_for_lane();
    return best_cost >= BUSY_COST && lane_coming ? NULL : best;
}

int lanes_assign_blank(struct host_thread *host)
{
    bool stay_here = !core_is_taken(current_core());
    struct lane *lane = choose_lane(stay_here);
    if (!lane && !lane_coming)
        warden_notice("cannot start a program: the host has killed the processes that make them");
    if (!lane)
        return lane_coming ? call_wait(&lanes_changed, WAIT_ANY) : -ENOMEM;
    if (!lane->blank_pid) {
        int error = lane->blank_error;
        lane->blank_error = 0;
        if (!error)
            want_blank(lane);
        return error ?: call_wait(&lanes_changed, WAIT_ANY);
    }

    host->process->lane = lane;
    host->process->fds = lane->template_fds;
    host_thread_started(host, lane->blank_pid);
    platform_ops->process_started();
    host->notification = lane->blank_hello;
    host->wait = IN_NOTIFICATION;
    host->mailbox->core = stay_here ? current_core() : lane->blank_core;
    if (stay_here)
        listener_bring_here(host->notification);
    lane_note_caller(lane, host->tid);
    lane->blank_pid = 0;
    if (execs_expected)
        want_blank(lane);
    return 0;
}
