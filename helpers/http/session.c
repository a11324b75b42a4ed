#include "helpers/http/session.h"

#include <sys/socket.h>
#include <unistd.h>

#include "abi/helpers/http.h"
#include "base/heap.h"

#define ROUNDS              8             /* before other sessions get a turn */
#define LINGER              (10 * SECOND) /* for a guest that reads only when it has sent all */
#define FINISH_PATIENCE     (5 * SECOND)  /* with servers that have stopped reading */
#define RESERVE_DESCRIPTORS 16

static struct list sessions;
static size_t session_count, session_limit;

static void (*finished)(void);

static void on_finished(struct timer *timer)
{
    TAKE(finished)();
}

static struct timer finish = {.fire = on_finished};

static void expect_finish(void)
{
    if (finished)
        timer_arm(&finish, session_count ? time_now() + FINISH_PATIENCE : 0);
}

static void leave_stage(struct session *session)
{
    if (session->state && session->stage->release)
        session->stage->release(session);
    heap_free(TAKE(session->state));
    session->has_backlog = false;
}

static void session_free(struct session *session)
{
    leave_stage(session);
    wire_close(&session->guest);
    wire_close(&session->server);
    timer_cancel(&session->wake);
    timer_cancel(&session->linger);
    list_remove(&session->link);
    heap_free(session);
    session_count--;
    expect_finish();
}

/* A socket pair cannot be reset, so that goes by way of cordon-net. TLS shows it by itself. */
static void end_guest(struct session *session)
{
    const struct message_header broken = {HTTP_BROKEN, .id = session->id};
    struct wire *guest = &session->guest;

    if (session->is_whole || guest->tls ||
        channel_send(STDIN_FILENO, &broken, NULL, 0, -1, MSG_DONTWAIT))
        wire_shut(guest, session->is_whole);
    else
        guest->is_shut = true;
}

/* To close at once would fail the guest's writes before it had read why. */
static bool advance_closing(struct session *session)
{
    struct wire *guest = &session->guest;
    size_t len = queue_len(&guest->in);

    queue_drop(&guest->in, len);
    if (session->server.watch.fd >= 0) {
        wire_flush(&session->server);
        wire_close(&session->server);
    }
    wire_flush(guest);
    if (!guest->is_shut && wire_is_flushed(guest)) {
        end_guest(session);
        timer_arm(&session->linger, guest->is_shut ? time_now() + LINGER : NEVER);
    }
    return len;
}

static const struct stage closing_stage = {.advance = advance_closing};

bool session_enter(struct session *session, const struct stage *stage)
{
    session->next_stage = stage;
    return true;
}

bool session_close(struct session *session, bool is_whole)
{
    session->is_whole = is_whole;
    return session_enter(session, &closing_stage);
}

void session_pass_end(struct session *session)
{
    if (wire_is_spent(&session->guest))
        wire_shut(&session->server, !session->guest.was_cut);
}

/* False without the memory. */
static bool change_stage(struct session *session)
{
    if (session->next_stage) {
        leave_stage(session);
        session->stage = TAKE(session->next_stage);
        session->state = heap_alloc(session->stage->state_size);
    }
    return session->state;
}

static bool turn(struct session *session)
{
    if (session->stage->drives_wires)
        return session->stage->advance(session);

    bool changed = wire_fill(&session->guest);

    changed |= wire_fill(&session->server);
    changed |= session->stage->advance(session);
    /* What failed to be added would leave a gap. */
    if (session->guest.out.failed || session->server.out.failed) {
        queue_release(&session->guest.out);
        queue_release(&session->server.out);
        return session_close(session, false);
    }
    changed |= wire_flush(&session->server);
    return wire_flush(&session->guest) || changed;
}

static bool is_over(const struct session *session, bool is_idle)
{
    const struct wire *guest = &session->guest;

    if (!guest->has_hung_up || session->has_backlog || !wire_is_flushed(&session->server))
        return false;
    return is_idle || wire_is_spent(guest);
}

static void run(struct session *session)
{
    bool changed = true;

    for (int round = 0; changed && round < ROUNDS; round++) {
        if (!change_stage(session))
            return session_free(session);
        changed = turn(session);
    }
    if (is_over(session, !changed))
        return session_free(session);
    expect_finish();
    if (changed)
        return timer_arm(&session->wake, 0);
    queue_trim(&session->guest.in);
    queue_trim(&session->guest.out);
    queue_trim(&session->server.in);
    queue_trim(&session->server.out);
}

static void on_guest(struct watch *watch, unsigned events)
{
    struct session *session = container_of(watch, struct session, guest.watch);

    wire_note(&session->guest, events);
    run(session);
}

static void on_server(struct watch *watch, unsigned events)
{
    struct session *session = container_of(watch, struct session, server.watch);

    wire_note(&session->server, events);
    run(session);
}

static void on_wake(struct timer *timer)
{
    run(container_of(timer, struct session, wake));
}

static void on_lingered(struct timer *timer)
{
    session_free(container_of(timer, struct session, linger));
}

void session_start(uint64_t id, const struct attempt *attempt, size_t sent, int guest, int server)
{
    struct session *session = session_count < session_limit ? heap_new(struct session) : NULL;

    if (!session) {
        check_fault(attempt, FAULT_CROWDED);
        close(guest);
        close(server);
        return;
    }
    *session = (struct session){.origin.attempt = *attempt,
                                .wake.fire = on_wake,
                                .sent = sent,
                                .id = id,
                                .next_stage = &opening_stage,
                                .linger.fire = on_lingered};
    list_append(&sessions, &session->link);
    session_count++;

    int error = wire_open(&session->guest, guest, on_guest);

    if (wire_open(&session->server, server, on_server) || error)
        session_free(session);
    else
        run(session);
}

void sessions_finish(void (*done)(void))
{
    finished = done;
    expect_finish();
}

void sessions_limit(uint64_t descriptors)
{
    session_limit =
        MIN(HTTP_CONNECTIONS_MAX, (descriptors - MIN(descriptors, RESERVE_DESCRIPTORS)) / 2);
}
