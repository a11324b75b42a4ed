#include "tests/fuzz/fake_warden.h"

#include <errno.h>
#include <fcntl.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "abi/warden/client.h"
#include "abi/warden/live.h"
#include "abi/warden/net.h"
#include "abi/warden/oversight.h"
#include "abi/warden/stdio.h"
#include "abi/warden/terminal.h"
#include "base/call.h"
#include "base/loop.h"
#include "loader/rewrite/rewrite.h"
#include "netstack-shim/netstack.h"
#include "sentry/control/boot/boot.h"
#include "sentry/control/live/live.h"
#include "sentry/exec/oversight.h"
#include "sentry/start.h"
#include "tests/fuzz/fake_host.h"
#include "tests/fuzz/world.h"
#include "vfs/core/caller.h"

#define PEERS_MAX     32
#define OPENING_BYTES 16 /* a longer opening is judged at once */

static struct {
    event_handler *handlers[EVENT_TYPE_COUNT];
    enum fake_stdio stdio;
    int peers[PEERS_MAX];
    size_t peer_count;
    uint64_t dialled, question, last_id;
    bool container, launched, connecting;
    struct cursor typed;
    jmp_buf ended;
} warden;

/* Keeps one end, and returns the other, for the sentry. Neither ever blocks. */
static int keep_peer(int ours, int theirs)
{
    if (warden.peer_count == PEERS_MAX)
        close(warden.peers[--warden.peer_count]);
    warden.peers[warden.peer_count++] = ours;
    return theirs;
}

static int new_socket(int type)
{
    int ends[2];
    REQUIRE(__real_socketpair(AF_UNIX, type | SOCK_NONBLOCK, 0, ends) == 0);
    return keep_peer(ends[0], ends[1]);
}

static int new_pipe(bool sentry_writes)
{
    int ends[2];
    REQUIRE(pipe2(ends, O_NONBLOCK) == 0);
    return keep_peer(ends[!sentry_writes], ends[sentry_writes]);
}

static int new_file(const void *bytes, size_t len)
{
    int fd = memfd_create("fake", 0);
    REQUIRE(pwrite(fd, bytes, len, 0) == (ssize_t)len);
    return fd;
}

/* ---- Requests. ---- */

static long reply(const struct warden_exchange *exchange, const void *bytes, size_t len)
{
    len = MIN(len, exchange->reply_size);
    if (len)
        memcpy(exchange->reply, bytes, len);
    return (long)len;
}

static long answer_net(const struct warden_exchange *exchange)
{
    const struct net_request *request = exchange->request;

    switch (request->operation) {
    case NET_BIND:
        if (request->flags & BIND_UDP)
            *exchange->reply_fd = new_socket(SOCK_SEQPACKET);
        return reply(exchange, &(uint16_t){request->to.port ?: 40000}, sizeof(uint16_t));
    case NET_LOOKUP:
        return *request->name == 'x' ? -EACCES : 0;
    case NET_CONNECT:
        warden.dialled = request->id;
        warden.connecting = true;
        return request->to.port % 2 ? -EACCES : 0;
    case NET_OPENING:
        if (request->last || exchange->request_len > sizeof *request + OPENING_BYTES)
            *exchange->reply_fd = new_socket(SOCK_STREAM);
        return 0;
    case NET_RECORDS:
    case NET_DATAGRAMS:
        *exchange->reply_fd = new_socket(SOCK_SEQPACKET);
        return 0;
    default:
        return 0;
    }
}

static long answer_stdio(const struct warden_exchange *exchange)
{
    const struct stdio_request *request = exchange->request;

    if (warden.stdio == FAKE_SHARED_PIPES)
        return -EACCES;
    if (request->op == STDIO_REOPEN)
        *exchange->reply_fd = dup((int)request->stream);
    return reply(exchange, &(int){0}, sizeof(int));
}

static const struct terminal_state terminal = {
    .modes = {ICRNL, OPOST | ONLCR, CS8, ISIG | ICANON | ECHO, .c_cc = {[VINTR] = 3, [VEOF] = 4}},
    .size = {.ws_row = 24, .ws_col = 80},
    .real = true,
};

static long answer_terminal(const struct warden_exchange *exchange)
{
    const struct terminal_request *request = exchange->request;
    size_t len = MIN(request->len, cursor_left(&warden.typed));

    switch (request->op) {
    case TERMINAL_OPEN:
        *exchange->reply_fd = new_pipe(true);
        return reply(exchange, &terminal, sizeof terminal);
    case TERMINAL_READ:
        return cursor_left(&warden.typed) ? reply(exchange, cursor_take(&warden.typed, len), len)
                                          : -EAGAIN;
    default:
        return 0;
    }
}

/* A set goes to a file. Each record's receipt says that it was written. */
static long answer_changes(const struct warden_exchange *exchange)
{
    const struct changes_request *request = exchange->request;

    if (request->step <= CHANGES_RECEIPTS) {
        *exchange->reply_fd = new_file("", 0);
        REQUIRE(ftruncate(*exchange->reply_fd, MIB) == 0);
    }
    return 0;
}

static long answer_rewrite(const struct warden_exchange *exchange)
{
    static uint8_t file[64 * KIB];
    ssize_t len = pread(*exchange->request_fd, file, sizeof file, 0);
    struct rewritten result;

    if (len < 0 || rewrite(file, (size_t)len, &result) || !result.image)
        return -ENOEXEC;
    *exchange->reply_fd = new_file(result.image, result.len);
    world_free(result.image);
    return 0;
}

/* These are in place of abi/warden/client.c. */

long warden_ask(enum request_type type, const struct warden_exchange *exchange)
{
    if (exchange->reply_fd)
        *exchange->reply_fd = -1;
    switch (type) {
    case REQUEST_NET:
        return answer_net(exchange);
    case REQUEST_STDIO:
        return answer_stdio(exchange);
    case REQUEST_TERMINAL:
        return answer_terminal(exchange);
    case REQUEST_OVERSIGHT:
        warden.question = ((const struct oversight_request *)exchange->request)->id;
        return warden.launched ? -EINPROGRESS : 0;
    case REQUEST_CHANGES:
        return answer_changes(exchange);
    case REQUEST_MEMORY_LIMITS:
        return 0;
    case REQUEST_RECOUNT:
        return reply(exchange, &(uint32_t){0}, sizeof(uint32_t));
    case REQUEST_REWRITE:
        return answer_rewrite(exchange);
    default:
        return -EACCES;
    }
}

/* Makes each request wait for one turn of the loop, as the real one does at least. */
long warden_await(enum request_type type, const struct warden_exchange *exchange)
{
    if (current_call->retried)
        return warden_ask(type, exchange);
    call_wake(current_call);
    return -EWAIT_UNINTERRUPTIBLE;
}

/* Queries are answered in order, a turn of the loop apart. */
static struct question {
    struct warden_query *query; /* NULL once it is cancelled */
    long result;
    int fd;
    char reply[256];
} questions[2048];
static size_t questions_asked, questions_answered;

static void answer_next(struct timer *timer)
{
    struct question question = questions[questions_answered++ % ARRAY_SIZE(questions)];

    timer_arm(timer, questions_answered < questions_asked ? time_now() : NEVER);
    if (question.query) {
        question.query->is_open = false;
        question.query->answered(question.query, question.result, question.reply, question.fd);
    } else if (question.fd >= 0) {
        close(question.fd);
    }
}

static struct timer answering = {.fire = answer_next};

void warden_query_send(struct warden_query *query, enum request_type type, const void *payload,
                       size_t len, int fd)
{
    struct question *question = &questions[questions_asked++ % ARRAY_SIZE(questions)];

    REQUIRE(questions_asked - questions_answered <= ARRAY_SIZE(questions));
    question->query = query;
    question->result = warden_ask(
        type, &(struct warden_exchange){payload, len, &fd, question->reply, sizeof question->reply,
                                        .reply_fd = &question->fd});
    query->type = type;
    query->is_open = true;
    timer_arm(&answering, time_now());
}

void warden_query_cancel(struct warden_query *query)
{
    for (size_t i = 0; i < ARRAY_SIZE(questions); i++)
        if (questions[i].query == query)
            questions[i].query = NULL;
    query->is_open = false;
}

void warden_query_wait(const struct warden_query *query)
{
    for (size_t i = questions_answered; query->is_open && i < questions_asked; i++) {
        struct question *question = &questions[i % ARRAY_SIZE(questions)];
        if (question->query && question->query->type != query->type)
            question->query = NULL;
    }
    while (query->is_open)
        answer_next(&answering);
}

void warden_tell(enum request_type type, uint64_t id, const void *payload, size_t len)
{
    if (type == REQUEST_KILL)
        fake_kill_process(*(const pid_t *)payload);
    if (type == REQUEST_EXIT)
        longjmp(warden.ended, 1);
}

int warden_read_proc(struct proc_file_request request, unsigned reading, struct text *out)
{
    bool maps = request.file == PROC_FILE_MAPS || request.file == PROC_FILE_SMAPS;

    if (current_call && !current_call->retried) {
        call_wake(current_call);
        current_call->lacks_answer = true;
        return -EWAIT_UNINTERRUPTIBLE;
    }
    text_printf(out, "%s", maps ? "00010000-00030000 rw-p 00000000 00:00 0\n" : "1 2 3\n");
    return out->failed ? -ENOMEM : 0;
}

void warden_notice(const char *format, ...)
{
}

void warden_on_event(enum event_type type, event_handler *handler)
{
    warden.handlers[type] = handler;
}

/* ---- Events. ---- */

static void send_event(struct message_header header, const void *payload, size_t len, int fd)
{
    if (warden.handlers[header.type])
        warden.handlers[header.type](&header, payload, len, fd);
}

/* Ends the latest connect, or breaks its connection. */
static void report_connection(uint8_t variant)
{
    bool connects = warden.connecting && variant % 4;
    struct net_event event = {warden.connecting ? NET_CONNECTED : NET_BROKEN,
                              .guarded = variant % 2};

    warden.connecting = false;
    send_event((struct message_header){EVENT_NET, connects ? 0 : -ECONNRESET, warden.dialled},
               &event, sizeof event, connects ? new_socket(SOCK_STREAM) : -1);
}

static void report_incoming(uint8_t port)
{
    struct net_event event = {NET_INCOMING, .guest_port = warden.container ? 0 : port,
                              .from = {ip_from_v4(1), 9}, .to = {ip_from_v4(0xc0000202), port}};

    send_event((struct message_header){EVENT_NET, 0, ++warden.last_id * 2 + 1}, &event,
               sizeof event, new_socket(SOCK_STREAM));
}

/* Below the first signal's negative, it is news for the overseer: an answer, a hold or a release.
 */
static void report_signal(int8_t value)
{
    if (value > -NSIG)
        send_event((struct message_header){.type = EVENT_SIGNAL}, &(int){value % NSIG ?: SIGHUP},
                   sizeof(int), -1);
    else
        send_event((struct message_header){EVENT_OVERSIGHT, value % 2 * EACCES, warden.question},
                   &(uint32_t){-value % 3}, sizeof(uint32_t), -1);
}

static void report_typing(struct cursor keys)
{
    struct terminal_event event = {cursor_left(&keys) ? TERMINAL_READY : TERMINAL_CHANGED,
                                   terminal};

    warden.typed = keys;
    send_event((struct message_header){.type = EVENT_TERMINAL}, &event, sizeof event, -1);
}

/* Each request comes with pipes for 0, 1 and 2. An empty one cancels the one before. */
static void forward_request(struct cursor fields)
{
    static struct live_piece piece;
    size_t len = cursor_left(&fields);
    struct message_header header = {EVENT_LIVE, 1, len ? ++warden.last_id : warden.last_id};

    piece.step = LIVE_MORE;
    for (int i = 0; len && i < LIVE_FDS_MAX; i++)
        send_event(header, &piece, 1, new_pipe(i > 0));
    piece.step = len ? LIVE_LAST : LIVE_CANCEL;
    cursor_copy(&fields, piece.bytes, len);
    piece.bytes[len] = '\0';
    header.status = 0;
    send_event(header, &piece, len + 2, -1);
}

static void act_as_peers(enum fake_deed deed, struct cursor speech)
{
    static char heard[64 * KIB];
    size_t len = cursor_left(&speech);
    const void *bytes = cursor_take(&speech, len);

    /* A pipe's end refuses one of the two. */
    for (size_t i = 0; deed != PEERS_LEAVE && i < warden.peer_count; i++)
        if ((deed == PEERS_SPEAK ? write(warden.peers[i], bytes, len)
                                 : read(warden.peers[i], heard, sizeof heard)) < 0)
            continue;
    while (deed == PEERS_LEAVE && warden.peer_count)
        close(warden.peers[--warden.peer_count]);
}

void fake_deed(enum fake_deed deed, struct cursor detail)
{
    if (setjmp(warden.ended)) {
        fake_sentry_ended();
        return;
    }
    if (deed <= PEERS_LEAVE)
        act_as_peers(deed, detail);
    else if (deed == WARDEN_CONNECTS)
        report_connection(cursor_u8(&detail));
    else if (deed == WARDEN_ACCEPTS)
        report_incoming(cursor_u8(&detail));
    else if (deed == WARDEN_SIGNALS)
        report_signal((int8_t)cursor_u8(&detail));
    else if (deed == USER_TYPES)
        report_typing(detail);
    else
        forward_request(detail);
    fake_pass_time(0);
}

/* ---- The launch. ---- */

static int new_stream(int fd)
{
    switch (warden.stdio) {
    case FAKE_PIPES:
    case FAKE_SHARED_PIPES:
        return new_pipe(fd != STDIN_FILENO);
    case FAKE_SOCKETS:
        return new_socket(SOCK_STREAM);
    case FAKE_FILES:
        return new_file("input\n", 6);
    default:
        return open("/dev/null", warden.stdio == FAKE_TERMINAL ? O_PATH : O_RDWR);
    }
}

#define CONTAINER_FIELDS                                                                           \
    "group=9\0mask=/a\0mount=/"                                                                    \
    "tmp\0noexec=1\0other_syscalls_fail=0\0syscall=83\0fails=1\0argument=1\0comparison=3\0value=0"

/* Where each of the launch's strings starts. */
struct texts {
    char empty[1], root[2], tmp[5], link[6], program[9], variable[4], outside[9], folder[7],
        share[3];
    char container[sizeof CONTAINER_FIELDS];
};
#define TEXT(name) offsetof(struct texts, name)

static const struct launch *plan_launch(void)
{
    static const struct texts texts = {"",    "/",        "/tmp",   "/link", "/program",
                                       "A=1", "/outside", "/m/a/d", "/d",    CONTAINER_FIELDS};
    static _Alignas(struct launch) char room[PAGE_BYTES];
    const char *root = getenv("FUZZ_ROOT");
    REQUIRE(root); /* ./dev fuzz makes one */
    int tree = open(root, O_PATH | O_DIRECTORY);
    const struct launch_entry entries[] = {
        {.kind = ENTRY_HOST,
         .path = TEXT(root),
         .fd = tree,
         .stacked = true,
         .keeping = KEEP_AT_END},
        {.kind = ENTRY_HOST,
         .path = TEXT(share),
         .text = TEXT(share),
         .fd = openat(tree, "d", O_PATH | O_DIRECTORY),
         .keeping = warden.container ? KEEP_IN_STEP : KEEP_AT_END,
         .guarded = !warden.container},
        {.kind = ENTRY_PACK, .fd = openat(tree, "pack", O_PATH | O_DIRECTORY)},
        {.kind = ENTRY_MEMORY, .path = TEXT(tmp), .mode = 01777, .size = MIB},
        {.kind = ENTRY_DIRECTORY, .path = TEXT(folder), .mode = 0755},
        {.kind = ENTRY_SYMLINK, .path = TEXT(link), .text = TEXT(tmp)},
    };
    bool closed = warden.stdio == FAKE_CLOSED;
    struct launch *launch = (struct launch *)room;

    *launch = (struct launch){
        .closed_stdio = {closed, closed, closed},
        .hostname = TEXT(variable),
        .hide = {TEXT(variable), sizeof texts.variable, 1},
        .workdir = TEXT(root),
        .program = TEXT(program),
        .caller_directory = TEXT(outside),
        .argv = {TEXT(program), sizeof texts.program, 1},
        .envp = {TEXT(variable), sizeof texts.variable, 1},
        .container = {TEXT(container), .len = warden.container ? sizeof texts.container : 0},
        .entry_count = ARRAY_SIZE(entries)};
    memcpy(mempcpy(launch->entries, entries, sizeof entries), &texts, sizeof texts);
    return launch;
}

bool fake_launch(enum fake_stdio stdio, unsigned kind)
{
    memset(&warden, 0, sizeof warden);
    /* What the last input left unanswered went with its world. */
    memset(questions, 0, sizeof questions);
    questions_asked = questions_answered = 0;
    answering = (struct timer){.fire = answer_next};
    warden.stdio = stdio;
    warden.container = settings.real_init = kind & FAKE_CONTAINER;
    signal(SIGPIPE, SIG_IGN);
    /* ./dev fuzz has libFuzzer move its own output out of the way. */
    for (int fd = 0; fd <= STDERR_FILENO; fd++) {
        int stream = new_stream(fd);
        REQUIRE(dup2(stream, fd) == fd && close(stream) == 0);
    }
    if (setjmp(warden.ended)) {
        fake_sentry_ended();
        return false;
    }
    const struct launch *launch = plan_launch();
    const struct net_event shared = {NET_SURROUNDINGS,
                                     .surroundings = {true, 0xc0000202, 24, 0xc00002fe, 1024}};
    netstack_init(true);
    if (warden.container)
        send_event((struct message_header){.type = EVENT_NET}, &shared, sizeof shared, -1);
    oversight_start("rm\0*", kind & FAKE_OVERSEEN ? 2 : 0, kind & FAKE_OVERSEEN);
    sandbox_start(launch);
    if (warden.container)
        REQUIRE(boot_release_program() == 0);
    else
        live_start(launch);
    return warden.launched = true;
}

void fake_finish(void)
{
    act_as_peers(PEERS_LEAVE, cursor_over("", 0));
    if (!setjmp(warden.ended))
        send_event((struct message_header){.type = EVENT_FINISH}, NULL, 0, -1);
}
