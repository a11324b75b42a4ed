/*
 * All that a sentry may ask of the warden.
 *
 * The sentry is taken to have been broken into. One table says, of each request, in which states of
 * the run it may come, what the user must have allowed, and how long it is. A sound sentry sends
 * nothing else, so anything else ends the run: the guests are frozen, the state becomes ENDING, and
 * the sentry has the usual grace to hand its changes over.
 *
 * The state only moves forward, and on the sentry's own word. That can be trusted as far as it
 * matters: the sentry says RUNNING before it has met any guest.
 */
#include <errno.h>

#include "abi/stored/changes.h"
#include "abi/warden/net.h"
#include "abi/warden/oom.h"
#include "abi/warden/oversight.h"
#include "abi/warden/spill.h"
#include "abi/warden/stdio.h"
#include "abi/warden/watch.h"
#include "base/host/procfs.h"
#include "warden/changes/changes.h"
#include "warden/confine/guests.h"
#include "warden/limits/limits.h"
#include "warden/limits/oom.h"
#include "warden/limits/report.h"
#include "warden/net/net.h"
#include "warden/oversight/oversight.h"
#include "warden/sandbox.h"
#include "warden/services/plan.h"
#include "warden/services/services.h"
#include "warden/terminal/terminal.h"

enum state {
    BOOTING = 1 << 0,
    RUNNING = 1 << 1,
    ENDING = 1 << 2,
    ALWAYS = BOOTING | RUNNING | ENDING,
};

static enum state state = BOOTING;
static bool distrusted;

static void begin_running(struct request *request)
{
    state = RUNNING;
    /* The zygote has inherited the guests' oom_score_adj, so the sentry can do without it. */
    proc_set_oom_score(guests_sentry(), proc_own_oom_score());
}

static void begin_ending(struct request *request)
{
    state = ENDING;
}

static bool traces(void)
{
    return options->trace || options->stats;
}

static bool rewrites(void)
{
    return options->fast_paths != PATHS_OFF;
}

static bool has_packs(void)
{
    return plan.pack_count;
}

static bool spills(void)
{
    return plan.spill.room;
}

static bool judges(void)
{
    return options->deny_exec.count || options->ask_exec.count;
}

static bool audits(void)
{
    return options->audit;
}

static bool oversees(void)
{
    return judges() || audits();
}

static bool signs(void)
{
    return options->ssh_agent;
}

static bool is_live(void)
{
    return options_live(options);
}

struct permit {
    const char *name;
    uint32_t type;
    int64_t operation; /* the uint32_t that its payload starts with, or -1 for all */
    enum state states;
    bool (*is_allowed)(void); /* or NULL */
    size_t len_min, len_max;
    bool takes_fd;
    void (*serve)(struct request *request);
};

#define ALL(type)            "REQUEST_" #type, REQUEST_##type, -1
#define ONE(type, operation) #operation, REQUEST_##type, operation

#define EMPTY          0, 0, false
#define DESCRIPTOR     0, 0, true
#define ANY_SIZE       0, MESSAGE_PAYLOAD_MAX, false
#define EXACTLY(type)  sizeof(type), sizeof(type), false
#define WITH_FD(type)  sizeof(type), sizeof(type), true
#define AT_LEAST(type) sizeof(type), MESSAGE_PAYLOAD_MAX, false

static const struct permit permits[] = {
    {ALL(RUNNING), BOOTING, NULL, EMPTY, begin_running},
    {ALL(ENDING), RUNNING, NULL, EMPTY, begin_ending},
    {ALL(EXIT), ALWAYS, NULL, EXACTLY(struct exit_request), serve_exit},

    /* Words for the user, which are escaped and bounded. */
    {ALL(NOTICE), ALWAYS, NULL, ANY_SIZE, serve_notice},
    {ALL(TRACE), ALWAYS, traces, ANY_SIZE, serve_trace},
    {ALL(MISSED), BOOTING | RUNNING, NULL, ANY_SIZE, serve_missed},
    {ALL(WITHHELD), ALWAYS, NULL, ANY_SIZE, serve_withheld},
    {ALL(UNSUPPORTED), ENDING, NULL, EXACTLY(struct unsupported_request), serve_unsupported},

    /* The sandbox's own processes. A handler checks that a pid is a guest's. */
    {ALL(KILL), ALWAYS, NULL, EXACTLY(pid_t), serve_kill},
    {ALL(RECOUNT), RUNNING, NULL, ANY_SIZE, serve_recount},
    {ALL(PROC_FILE), RUNNING | ENDING, NULL, EXACTLY(struct proc_file_request), serve_proc_file},
    {ALL(MEMORY_LIMITS), RUNNING, NULL, EXACTLY(struct memory_limits_request), serve_memory_limits},
    {ALL(THAWED_TIME), RUNNING, NULL, EMPTY, serve_thawed_time},
    {ONE(OOM, OOM_SCORES), RUNNING, NULL, AT_LEAST(uint32_t), serve_oom_scores},
    {ONE(OOM, OOM_KILLED), RUNNING, NULL, EXACTLY(struct oom_killed), serve_oom_killed},
    {ONE(OOM, OOM_RELEASED), RUNNING | ENDING, NULL, EXACTLY(uint32_t), serve_oom_released},
    {ONE(OOM, OOM_SPARE), ALWAYS, NULL, EXACTLY(uint32_t), serve_oom_spare},

    /* Room on the disk, up to the plan's bound. */
    {ONE(SPILL, SPILL_OPEN), ALWAYS, spills, EXACTLY(uint32_t), serve_spill_open},
    {ONE(SPILL, SPILL_RESERVE), ALWAYS, spills, EXACTLY(struct spill_range), serve_spill_reserve},

    /* Files that the sentry can read already. */
    {ALL(REWRITE), RUNNING, rewrites, DESCRIPTOR, serve_rewrite},
    {ALL(MEMFD_READER), RUNNING, NULL, DESCRIPTOR, serve_memfd_reader},
    {ALL(WATCH), RUNNING | ENDING, NULL, WITH_FD(struct watch_request), serve_watch},
    {ALL(MEND_PACK), ALWAYS, has_packs, EXACTLY(uint32_t), serve_mend_pack},

    /* The caller's streams and terminal. */
    {ALL(STDIO), ALWAYS, NULL, EXACTLY(struct stdio_request), serve_stdio},
    {ONE(TERMINAL, TERMINAL_OPEN), BOOTING, NULL, EXACTLY(struct terminal_request), serve_terminal},
    {ONE(TERMINAL, TERMINAL_SET), BOOTING | RUNNING, terminal_is_open,
     EXACTLY(struct terminal_request), serve_terminal},
    {ONE(TERMINAL, TERMINAL_FLUSH), RUNNING, terminal_is_open, EXACTLY(struct terminal_request),
     serve_terminal},
    {ONE(TERMINAL, TERMINAL_SUSPEND), RUNNING | ENDING, terminal_is_open,
     EXACTLY(struct terminal_request), serve_terminal},
    {ONE(TERMINAL, TERMINAL_READ), BOOTING | RUNNING, terminal_is_open,
     EXACTLY(struct terminal_request), serve_terminal},

    /* Command rules, and the audit log. */
    {ONE(OVERSIGHT, OVERSEE_PART), RUNNING, oversees, AT_LEAST(struct oversight_request),
     serve_oversight},
    {ONE(OVERSIGHT, OVERSEE_JUDGE), RUNNING, judges, AT_LEAST(struct oversight_request),
     serve_oversight},
    {ONE(OVERSIGHT, OVERSEE_WITHDRAW), RUNNING, judges, EXACTLY(struct oversight_request),
     serve_oversight},
    {ONE(OVERSIGHT, OVERSEE_HELD), RUNNING, NULL, EXACTLY(struct oversight_request),
     serve_oversight},
    {ONE(OVERSIGHT, OVERSEE_EXEC), RUNNING, audits, AT_LEAST(struct oversight_request),
     serve_oversight},
    {ONE(OVERSIGHT, OVERSEE_EXIT), RUNNING, audits, EXACTLY(struct oversight_request),
     serve_oversight},
    {ONE(OVERSIGHT, OVERSEE_OPEN), ALWAYS, audits, AT_LEAST(struct oversight_request),
     serve_oversight},
    {ONE(OVERSIGHT, OVERSEE_REFUSED), ALWAYS, audits, AT_LEAST(struct oversight_request),
     serve_oversight},
    {ONE(OVERSIGHT, OVERSEE_LIMIT), ALWAYS, audits, EXACTLY(struct oversight_request),
     serve_oversight},

    /* What leaves the sandbox. */
    {ALL(LIVE), RUNNING, is_live, ANY_SIZE, serve_live},
    {ALL(NET), BOOTING | RUNNING, NULL, AT_LEAST(struct net_request), serve_net},
    {ALL(SSH), RUNNING, signs, AT_LEAST(uint32_t), serve_ssh},
    {ALL(CHANGES), RUNNING | ENDING, changes_tracked, AT_LEAST(struct changes_request),
     serve_changes},
    {ALL(HIDDEN), ALWAYS, NULL, ANY_SIZE, serve_hidden},
    {ALL(COMMITTED), ALWAYS, NULL, EMPTY, serve_committed},
};

static const struct permit *find_permit(const struct request *request)
{
    int64_t operation =
        request->len >= sizeof(uint32_t) ? *(const uint32_t *)request->payload : -1L;

    for (const struct permit *permit = permits; permit < permits + ARRAY_SIZE(permits); permit++)
        if (permit->type == request->type &&
            (permit->operation < 0 || permit->operation == operation))
            return permit;
    return NULL;
}

/* Serves it, or says what is wrong with it. */
static const char *try_to_serve(const struct permit *permit, struct request *request)
{
    if (!permit)
        return "is unknown";
    if (request->len < permit->len_min || request->len > permit->len_max ||
        (request->fd >= 0 && !permit->takes_fd))
        return "is malformed";
    if (!(permit->states & state))
        return "is not permitted at this stage of the run";
    if (permit->is_allowed && !permit->is_allowed())
        return "is not permitted with these options";
    permit->serve(request);
    return request->malformed ? "is malformed" : NULL;
}

void monitor_serve(struct request *request)
{
    const struct permit *permit = find_permit(request);
    const char *fault = try_to_serve(permit, request);

    if (!fault)
        return;
    if (!distrusted) {
        distrusted = true;
        state = ENDING;
        sandbox_distrust(
            word_printf("the sentry sent a request that %s (%s); it was broken into, or this is a "
                        "bug in cordon",
                        fault, permit ? permit->name : word_printf("type %u", request->type)));
    }
    /* It cannot hand anything over while it waits. */
    if (request->id & (REPLY_AWAITED | REPLY_AS_EVENT))
        link_answer(request, -EPERM);
}
