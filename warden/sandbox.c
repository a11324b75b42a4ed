#include "warden/sandbox.h"

#include <errno.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/host/descriptor.h"
#include "base/host/message.h"
#include "base/host/signals.h"
#include "warden/changes/changes.h"
#include "warden/confine/cgroup.h"
#include "warden/confine/confine.h"
#include "warden/confine/guests.h"
#include "warden/limits/grace.h"
#include "warden/limits/limits.h"
#include "warden/limits/oom.h"
#include "warden/limits/report.h"
#include "warden/net/net.h"
#include "warden/oversight/approval.h"
#include "warden/oversight/audit.h"
#include "warden/oversight/learn.h"
#include "warden/services/plan.h"
#include "warden/services/services.h"
#include "warden/terminal/terminal.h"

/* How long a sandbox that is past a limit has to hand over its trace and its counts. */
#define LAST_WORDS (200 * MILLISECOND)
/* And how long one that is asked to stop has to answer. */
#define STOP_WORDS (10 * SECOND)

static bool never_started, finishing, output_lost;
static const char *misconduct; /* of the sentry. It overrules any verdict */

/* The warden has asked the sentry to end the run, and waits for its changes and its last words. */
static struct {
    enum {
        NOT_ASKED,
        IMPOSED,   /* the verdict stands, whatever else seems to end the run */
        REQUESTED, /* the same, but it is a failure if the sentry does not answer */
        TOO_LATE,  /* the run had ended by itself, so the verdict is for a sentry that is stuck */
    } state;
    struct ending verdict;
    struct grace grace;
    nanos last_words;
} ask;

static struct ending failure(int status, const char *why)
{
    return (struct ending){OUTCOME_ERROR, status, .why = why};
}

/* Says why the run is over, after the terminal is restored. */
static _Noreturn void finish(struct ending ending)
{
    finishing = true;
    if (misconduct)
        ending = failure(STATUS_FAILED, misconduct);
    ending.never_started = never_started || !guests_sentry();
    limits_finish(&ending);
    guests_destroy();
    cgroup_remove();
    give_hint();
    net_finish();
    approval_postpone();
    terminal_release();
    changes_secure(&ending);
    if (ending.why)
        complain(0, "%s", ending.why);
    if (!changes_finish(&ending) || output_lost)
        ending.status = STATUS_FAILED;
    helpers_stop();
    if (audit_close(&ending))
        ending.status = STATUS_FAILED;
    if (learn_finish())
        ending.status = STATUS_FAILED;
    if (report_write(&ending))
        ending.status = STATUS_FAILED;
    live_finish(&ending);
    exit(ending.status);
}

void sandbox_abort(const char *why)
{
    finish(failure(STATUS_FAILED, why));
}

static const char *show_time(nanos time)
{
    return word_printf("%gs", (double)time / (double)SECOND);
}

static struct ending ending_at_limit(enum outcome outcome)
{
    int status = STATUS_KILLED;
    const char *why;

    switch (outcome) {
    case OUTCOME_TIMEOUT:
        status = STATUS_TIME_LIMIT;
        why = word_printf("killed: out of time (--timeout %s)", show_time(plan.limits.timeout));
        break;
    case OUTCOME_CPU_TIME:
        status = STATUS_TIME_LIMIT;
        why = word_printf("killed: out of processor time (--cpu-time %s)",
                          show_time(plan.limits.cpu_time));
        break;
    case OUTCOME_MEMORY:
        why = word_printf("killed: out of memory (--memory %s)", show_size(plan.limits.memory));
        break;
    case OUTCOME_OUTPUT:
        why = word_printf("killed: too much output (--max-output %s)",
                          show_size(options->max_output));
        break;
    default:
        return failure(STATUS_FAILED, NULL);
    }
    return (struct ending){outcome, status, SIGKILL, .why = why};
}

/* `status` is as wait4 gives it. */
static struct ending ending_by_status(int status)
{
    return (struct ending){WIFEXITED(status) ? OUTCOME_EXITED : OUTCOME_SIGNALED,
                           status_in_shell(status), .signal = WTERMSIG(status)};
}

/* Whatever else seems to have ended the run, a limit that was passed is the cause. */
static void finish_if_past_limit(void)
{
    if (ask.state == IMPOSED)
        finish(ask.verdict);
    if (oom_toll.ended_run)
        finish(ending_at_limit(OUTCOME_MEMORY));
}

static void review_grace(struct grace *grace)
{
    grace->left = changes_awaited() ? grace->left + changes_take_credit(grace->charged)
                                    : MIN(grace->left, ask.last_words);
}

static void grace_ran_out(void)
{
    if (ask.state == REQUESTED)
        sandbox_abort("the sentry did not stop when it was asked to, and was killed");
    finish(ask.verdict);
}

/* The first cause stands. */
static void ask_to_end(struct ending verdict, bool is_request)
{
    if (ask.state != NOT_ASKED)
        return;
    ask.state = changes_handed_over() ? TOO_LATE : is_request ? REQUESTED : IMPOSED;
    ask.verdict = verdict;
    ask.last_words = is_request ? STOP_WORDS : LAST_WORDS;
    ask.grace = (struct grace){.left = changes_awaited() ? CHANGES_GRACE : ask.last_words,
                               .review = review_grace,
                               .run_out = grace_ran_out};
    guests_freeze(FREEZE_ENDING);
    mending_abandon();
    link_event(EVENT_FINISH, 0, 0, NULL, 0, -1);
    changes_reset_credit();
    grace_start(&ask.grace);
}

void sandbox_stop(int signal)
{
    ask_to_end(ending_by_status(W_EXITCODE(0, signal)), true);
}

/* A hand-over needs no trust, so a bug in the sentry need not cost the user's work. */
void sandbox_distrust(const char *why)
{
    misconduct = why;
    if (!changes_tracked())
        sandbox_abort(why);
    ask_to_end(failure(STATUS_FAILED, why), false);
}

static void limit_exceeded(enum outcome outcome)
{
    if (ask.state == NOT_ASKED && !options->trace && !options->stats && !options->report &&
        !options->audit && !changes_tracked())
        finish(ending_at_limit(outcome));
    ask_to_end(ending_at_limit(outcome), false);
}

/* cordon-net may still have something to log while the run finishes. */
static void end_unrecorded(const char *why)
{
    if (finishing)
        complain(0, "%s", why);
    else if (guests_sentry() && changes_awaited())
        ask_to_end(failure(STATUS_FAILED, why), false);
    else
        sandbox_abort(why);
}

/* Otherwise the user would type blind, into a terminal that the guest may have made raw. */
static void end_unshown(void)
{
    output_lost = true;
    ask_to_end(failure(STATUS_FAILED, NULL), false);
}

void sandbox_cut_short(int signal)
{
    ask_to_end(ending_by_status(W_EXITCODE(0, signal)), false);
}

static _Noreturn void finish_unexecuted(int error)
{
    const char *name = options->command[0] ?: "";

    if (error == ENOENT || error == ENOTDIR)
        finish(
            failure(STATUS_NOT_FOUND,
                    word_printf("%s: not found in the sandbox, or its interpreter is not", name)));
    finish(failure(STATUS_CANNOT_EXECUTE,
                   word_printf("%s: cannot execute: %s", name, strerror(error))));
}

static _Noreturn void finish_unprepared(const struct exit_request *end)
{
    int status = end->value;
    const char *how = status < 0          ? word_printf("/bin/sh: %s", strerror(-status))
                      : WIFEXITED(status) ? word_printf("exit status %d", WEXITSTATUS(status))
                                          : strsignal(WTERMSIG(status));

    finish(failure(STATUS_FAILED, word_printf("--setup '%.*s' failed: %s", (int)sizeof end->step,
                                              end->step, how)));
}

void serve_exit(struct request *request)
{
    const struct exit_request *end = request->payload;

    never_started = !end->started;
    finish_if_past_limit();
    if (ask.state == REQUESTED)
        finish(ask.verdict);
    switch (end->cause) {
    case EXIT_ENDED:
        finish(ending_by_status(end->value));
    case EXIT_CANNOT_EXEC:
        finish_unexecuted(end->value);
    case EXIT_CANNOT_BOOT:
        sandbox_abort(word_printf("the sandbox cannot %.*s: %s", (int)sizeof end->step, end->step,
                                  strerror(end->value)));
    case EXIT_SETUP_FAILED:
        finish_unprepared(end);
    case EXIT_OUTPUT_LIMIT:
        finish(ending_at_limit(OUTCOME_OUTPUT));
    default:
        sandbox_abort("the sentry ended the run without a reason");
    }
}

void sandbox_check_sentry(void)
{
    siginfo_t info;

    if (!child_has_exited(guests_sentry(), &info))
        return;
    link_drain();
    finish_if_past_limit();
    if (info.si_status == SIGKILL && oom_kill_unclaimed())
        finish(ending_at_limit(OUTCOME_MEMORY));
    if (info.si_code == CLD_EXITED)
        sandbox_abort(word_printf("the sentry exited with status %d; this is a bug in cordon",
                                  info.si_status));
    if (info.si_status == SIGKILL)
        finish(failure(options->container ? STATUS_KILLED : STATUS_FAILED,
                       "the sentry was killed from outside, or by the host for want of memory"));
    sandbox_abort(
        word_printf("the sentry crashed (%s); this is a bug in cordon", strsignal(info.si_status)));
}

/* The warden checks no limit while it waits for stderr, so the sandbox must wait too. */
static bool wait_for_stderr(void)
{
    guests_freeze(FREEZE_STDERR_FULL);
    return time_now() < limits_deadline() && !signals_urge_end();
}

static void stderr_has_room(void)
{
    guests_thaw(FREEZE_STDERR_FULL);
}

static int must(int result, const char *what)
{
    if (result < 0)
        sandbox_abort(word_printf("cannot %s: %s", what, strerror(-result)));
    return result;
}

/* Returns the warden's end. */
static int open_channel(int *sentrys_end)
{
    int pair[2];

    must(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) ? -errno : 0, "make a socket");
    *sentrys_end = pair[1];
    return pair[0];
}

static void launch(void)
{
    struct wall wall;
    struct confinement sentry = {
        .program = must(helper_open("cordon-sentry"), "open cordon-sentry"),
        .fds = {plan.stdio[0], plan.stdio[1], plan.stdio[2]},
        .view = &plan.view,
        .cpus = plan.limits.fewer_cpus ? &plan.limits.cpus : NULL,
        /* A cgroup takes time to make and remove, which the roomy default does not repay. */
        .cgroup = options->memory && !plan.limits.host_keeps_memory
                      ? cgroup_create(plan.limits.memory)
                      : NULL,
        .oom_score = plan.limits.oom_score,
    };
    int requests = open_channel(&sentry.fds[SENTRY_FD_REQUESTS]);
    int events = open_channel(&sentry.fds[SENTRY_FD_EVENTS]);

    sentry.fds[SENTRY_FD_STUB] = must(helper_open("cordon-stub"), "open cordon-stub");
    sentry.fds[SENTRY_FD_LAUNCH] =
        must(memfd_holding(plan.launch.data, plan.launch.len), "describe the sandbox");
    must(prctl(PR_SET_CHILD_SUBREAPER, 1) ? -errno : 0, "become a subreaper");
    pid_t pid = confine_spawn(&sentry, &wall);
    if (pid < 0)
        sandbox_abort(NULL);
    guests_adopt(pid, wall.namespaces & CLONE_NEWPID);

    for (size_t i = 0; i < plan.view.count; i++)
        if (entry_has_fd(&plan.view.entries[i].launch))
            close(plan.view.entries[i].launch.fd);
    close(sentry.program);
    for (int fd = SENTRY_FD_REQUESTS; fd < SENTRY_FD_FIRST_FREE; fd++)
        close(sentry.fds[fd]);
    must(link_start(requests, events, monitor_serve), "listen to the sentry");
}

void sandbox_prepare(const struct options *given)
{
    options = given;
    audit_failed = end_unrecorded;
    terminal_output_lost = end_unshown;
}

void sandbox_run(const struct plan *made)
{
    plan = *made;
    sandbox_prepare(plan.options);
    loop_lock();
    must(loop_init(), "start the event loop");
    must(signals_start(), "catch signals");
    if (live_start() || terminal_start() || changes_start())
        sandbox_abort(NULL);
    if (plan.port_count)
        net_start();
    launch();
    limits_start(limit_exceeded);
    messaging.keep_waiting = wait_for_stderr;
    messaging.done_waiting = stderr_has_room;
    loop_run();
}
