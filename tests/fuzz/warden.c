/*
 * The warden's services, asked anything by a broken sentry. warden_seeds.py writes this language.
 *
 * An input is a byte that picks the options, and then packets: a type, a byte of flags, a 16-bit
 * length and the payload. The highest types are no requests, but deeds of the others involved.
 */
#include <fcntl.h>
#include <sanitizer/lsan_interface.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "abi/warden/channel.h"
#include "base/loop.h"
#include "cmd/options/options.h"
#include "cmd/plan/plan.h"
#include "tests/fuzz/fake_outside.h"
#include "tests/fuzz/share.h"
#include "tests/fuzz/world.h"
#include "warden/changes/changes.h"
#include "warden/confine/guests.h"
#include "warden/limits/report.h"
#include "warden/net/net.h"
#include "warden/oversight/approval.h"
#include "warden/oversight/audit.h"
#include "warden/sandbox.h"
#include "warden/services/plan.h"
#include "warden/services/services.h"
#include "warden/terminal/terminal.h"

#define PACKETS_MAX 32
#define HELD_MAX    16

#define RULES                                                                                      \
    "--proxy=off", "--allow=allowed.test:443", "--allow=*.sub.test:443",                           \
        "--allow=192.0.2.0/24:53", "--deny=bad.sub.test"
#define OVERSEEN                                                                                   \
    "--deny-exec=rm *", "--ask-exec=git push*", "--audit=/dev/null", "--report=/dev/null"

static const struct setting {
    char *words[16];
    bool terminal, container;
    enum keeping keeping; /* of the one share */
} settings[] = {
    {.words = {RULES, "--connect-rate=20", "--publish=8080:80", "program"}},
    {.words = {RULES, "--net-rate=1k", "--tty", "--trace", "program"}},
    {.words = {RULES, OVERSEEN, "--ask-net", "--approver=faked", "program"}},
    {.words = {RULES, OVERSEEN, "program"}, .terminal = true},
    {.words = {"--name=live", OVERSEEN}},
    {.words = {"--name=container", "program"}, .container = true},
    {.words = {"--diff", "--commit", "program"}, .keeping = KEEP_AT_END},
    {.words = {"program"}, .keeping = KEEP_IN_STEP},
    {.words = {"--name=live"}, .keeping = KEEP_ON_REQUEST},
};

enum {
    WITH_MEMFD = 1,
    SERVERS_SPEAK = 2,
    SERVERS_LEAVE = 4,
    WITH_DECOY = 8,     /* a descriptor that only names a file; with WITH_MEMFD, reads it */
    HEARS_NOTHING = 16, /* the sentry leaves its events unread */
    ID_SHIFT = 5,
};

enum deed {
    SENTRY_WRITES = 0xf0, /* to each descriptor that it was given */
    SENTRY_CLOSES,
    CLIENT_CONNECTS,
    USER_ANSWERS,
    TIME_PASSES,
    JOB_STOPS,
};

static jmp_buf ended;
static bool running;

static struct {
    int requests, events, keyboard;
    int held[HELD_MAX];
    size_t held_count;
} sentry;

/* Wall 2 counts on this: no descriptor leads the sentry to a host file. */
static void hold(int fd)
{
    struct stat status;
    REQUIRE(fstat(fd, &status) == 0 && !S_ISDIR(status.st_mode));
    REQUIRE(!S_ISREG(status.st_mode) || status.st_nlink == 0);
    REQUIRE(fcntl(fd, F_SETFL, O_NONBLOCK) == 0);
    if (sentry.held_count == HELD_MAX)
        close(sentry.held[--sentry.held_count]);
    sentry.held[sentry.held_count++] = fd;
}

static void hear(int channel)
{
    static char payload[MESSAGE_PAYLOAD_MAX];
    struct message_header header;
    int fd;
    while (channel_receive(channel, &header, payload, sizeof payload, &fd, MSG_DONTWAIT) >= 0)
        if (fd >= 0)
            hold(fd);
}

static void do_deed(enum deed deed, struct cursor detail)
{
    for (size_t i = 0; deed == SENTRY_WRITES && i < sentry.held_count; i++)
        if (write(sentry.held[i], detail.data, detail.len) < 0)
            continue;
    while (deed == SENTRY_CLOSES && sentry.held_count)
        close(sentry.held[--sentry.held_count]);
    if (deed == CLIENT_CONNECTS)
        outside_connect(detail);
    if (deed == USER_ANSWERS && write(sentry.keyboard, detail.data, detail.len) >= 0)
        outside_approve(cursor_u8(&detail) % 4);
    if (deed == TIME_PASSES)
        outside_pass_time(cursor_u8(&detail));
    if (deed == JOB_STOPS && (cursor_u8(&detail) != SIGWINCH || !terminal_resized())) {
        approval_postpone();
        terminal_release();
        terminal_resume();
    }
}

static void send_request(uint8_t type, uint8_t flags, struct cursor payload)
{
    struct message_header header = {.type = type, .id = flags >> ID_SHIFT};
    int fd = flags & WITH_DECOY   ? open("a", flags & WITH_MEMFD ? O_RDONLY : O_PATH)
             : flags & WITH_MEMFD ? memfd_create("lent", 0)
                                  : -1;

    REQUIRE(channel_send(sentry.requests, &header, payload.data, payload.len, fd, MSG_DONTWAIT) ==
            0);
    if (fd >= 0)
        close(fd);
}

static void take_packet(struct cursor *input)
{
    uint8_t type = cursor_u8(input), flags = cursor_u8(input);
    size_t len = cursor_le(input, 2);
    struct cursor payload = cursor_split(input, MIN(len, cursor_left(input)));

    if (type >= SENTRY_WRITES)
        do_deed(type, payload);
    else
        send_request(type, flags, payload);
    if (flags & SERVERS_SPEAK)
        outside_servers_speak();
    if (flags & SERVERS_LEAVE)
        outside_servers_leave();

    world_run_loop();
    outside_run_threads();
    timers_run(time_now());
    world_run_loop();
    hear(sentry.requests);
    if (!(flags & HEARS_NOTHING))
        hear(sentry.events);
}

static void open_stdio(int stdio[3], bool terminal)
{
    int in[2], out[2];

    if (terminal) {
        REQUIRE((in[1] = posix_openpt(O_RDWR | O_NOCTTY)) >= 0 && unlockpt(in[1]) == 0);
        REQUIRE((in[0] = ioctl(in[1], TIOCGPTPEER, O_RDWR | O_NOCTTY)) >= 0);
        REQUIRE(fcntl(in[1], F_SETFL, O_NONBLOCK) == 0);
        out[1] = in[0];
    } else {
        REQUIRE(pipe2(in, O_NONBLOCK) == 0 && pipe2(out, O_NONBLOCK) == 0);
    }
    sentry.keyboard = in[1];
    stdio[0] = in[0];
    stdio[1] = stdio[2] = out[1];
}

static void announce(void)
{
}

static void plan_share(enum keeping keeping)
{
    static struct view_entry share;
    bool workspace = keeping != KEEP_IN_STEP;

    share = (struct view_entry){.launch = {ENTRY_HOST, .keeping = keeping, .guarded = true},
                                .path = "/share",
                                .host_path = share_make(),
                                .role = workspace ? ROLE_WORKSPACE : ROLE_VOLUME,
                                .is_directory = true};
    plan.view.entries = &share;
    plan.view.count = 1;
}

/* As sandbox_run does, but for the launch. */
/* The sentry may go on asking until the run has ended. */
static void go_on_unshown(void)
{
}

static bool start(const struct setting *setting)
{
    static struct options given;
    int requests[2], events[2];

    given = (struct options){0};
    plan = (struct plan){.options = options = &given,
                         .view.workdir = "/",
                         .limits.memory = MIB,
                         .spill = {.directory = AT_FDCWD, .room = MIB, .limit = "--disk 1m"},
                         .layer_directory = -1};
    if (options_parse(&given, (char **)setting->words))
        return false;
    given.container = setting->container;
    if (setting->keeping)
        plan_share(setting->keeping);
    plan_describe_shares(&plan);
    open_stdio(plan.stdio, setting->terminal);
    REQUIRE(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, requests) == 0);
    REQUIRE(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, events) == 0);
    sentry.requests = requests[1];
    sentry.events = events[1];
    sentry.held_count = 0;

    guests_adopt(SENTRY, false);
    if (options_live(options)) {
        plan.listener = socket(0, SOCK_STREAM, 0);
        plan.socket_path = "";
        live_on_ready(announce);
    }
    audit_failed = sandbox_abort;
    terminal_output_lost = go_on_unshown;
    if ((given.report && report_start(open(given.report, O_WRONLY))) ||
        (given.audit && audit_start(open(given.audit, O_WRONLY))) || plan_network(&plan) ||
        plan.net_setup.failed || loop_init() || live_start() || terminal_start() || changes_start())
        return false;
    if (plan.port_count)
        net_start();
    return !link_start(requests[0], events[0], monitor_serve);
}

/* What the warden allocates while it starts, it keeps for the run. */
static bool start_or_give_up(const struct setting *setting)
{
    volatile bool started = false;

    __lsan_disable();
    if (!setjmp(ended))
        started = start(setting);
    __lsan_enable();
    return started;
}

static void finish(void)
{
    const struct ending ending = {.outcome = OUTCOME_EXITED};

    give_hint();
    net_finish();
    approval_postpone();
    terminal_release();
    changes_secure(&ending);
    if ((!changes_finish(&ending) | audit_close(&ending) | report_write(&ending)) == 0)
        live_finish(&ending);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len)
{
    struct cursor input = cursor_over(data, len);
    const struct setting *setting = &settings[cursor_u8(&input) % ARRAY_SIZE(settings)];

    signal(SIGPIPE, SIG_IGN);
    json_set_alloc_funcs(world_malloc, world_free);
    world_begin();
    world_allow_failures();
    outside_reset(setting->container);
    loop_lock();
    running = true;
    bool started = start_or_give_up(setting);
    if (!setjmp(ended))
        for (int i = 0; started && i < PACKETS_MAX && cursor_left(&input) >= 4; i++)
            take_packet(&input);
    __lsan_disable(); /* nor does it free its last words */
    if (!setjmp(ended))
        finish();
    __lsan_enable();
    running = false;
    if (plan.view.count)
        share_check();
    loop_unlock();
    world_end();
    return 0;
}

/* ---- In place of warden/sandbox.c. ---- */

void sandbox_stop(int signal)
{
    sandbox_abort(NULL);
}

/* As when there are changes to wait for: the monitor goes on, in its last state. */
void sandbox_distrust(const char *why)
{
    world_forgive_leaks();
}

void serve_exit(struct request *request)
{
    sandbox_abort(NULL);
}

void sandbox_abort(const char *why)
{
    world_forgive_leaks();
    longjmp(ended, 1);
}

_Noreturn void __real_exit(int status);

/* Out of memory, the warden may end the run. */
_Noreturn void __wrap_exit(int status)
{
    if (running)
        sandbox_abort(NULL);
    __real_exit(status);
}

void *__real_tsearch(const void *key, void **root, __compar_fn_t compare);

/* The set of hidden paths lasts for the run, and libc makes its nodes outside the world. */
void *__wrap_tsearch(const void *key, void **root, __compar_fn_t compare)
{
    __lsan_disable();
    void *node = __real_tsearch(key, root, compare);
    __lsan_enable();
    return node;
}

void *__real_SSL_CTX_new(const void *method);

/* So does cordon-net's one context. */
void *__wrap_SSL_CTX_new(const void *method)
{
    __lsan_disable();
    void *context = __real_SSL_CTX_new(method);
    __lsan_enable();
    return context;
}
