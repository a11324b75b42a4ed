/* The stages that only copy: the start of a connection or a tunnel, and what need not be read. */
#include "helpers/http/session.h"

static bool advance_tunnel(struct session *session)
{
    bool changed = wire_copy(&session->guest, &session->server);

    changed |= wire_copy(&session->server, &session->guest);
    session_pass_end(session);
    if (wire_is_spent(&session->server) && (session->server.was_cut || session->server.is_deaf))
        return session_close(session, !session->server.was_cut);
    if (wire_is_spent(&session->server))
        wire_shut(&session->guest, true);
    return changed;
}

const struct stage tunnel_stage = {.advance = advance_tunnel};

struct opening {
    size_t judged_len;
};

static void send_judged(struct session *session, size_t len)
{
    if (len > session->sent)
        queue_add(&session->server.out, queue_data(&session->guest.in) + session->sent,
                  len - session->sent);
    session->sent = len;
}

static bool start_reading(struct session *session, const struct claims *claims)
{
    if (claims->protocol != SPEAKS_TLS)
        return session_enter(session, &http1_stage);
    if (claims->count)
        strcpy(session->origin.attempt.claim, claims->names[0]);
    return session_enter(session, &handshake_stage);
}

static bool relay_greeting(struct session *session)
{
    struct wire *server = &session->server;

    if (wire_is_spent(server))
        return session_close(session, !server->was_cut);
    return (server->has_ended ||
            !opening_greets_in_http2(queue_data(&server->in), queue_len(&server->in))) &&
           wire_copy(server, &session->guest);
}

/* The check that cordon-net makes of a connection. A tunnel through a proxy has had none. */
static bool advance_opening(struct session *session)
{
    struct opening *opening = session->state;
    struct wire *guest = &session->guest;
    size_t len = MIN(queue_len(&guest->in), OPENING_MAX);
    struct claims claims;

    /* TLS can begin only when nothing else is on its way. */
    if (!wire_is_flushed(guest) || !wire_is_flushed(&session->server) ||
        (len == opening->judged_len && !guest->has_ended))
        return relay_greeting(session);

    int course = check_opening(&session->origin.attempt, queue_data(&guest->in), len,
                               guest->has_ended, &claims);

    opening->judged_len = len;
    if (course < 0)
        return session_close(session, false);
    if (course == COURSE_READ)
        return start_reading(session, &claims);
    if (course != COURSE_HOLD)
        send_judged(session, len);
    if (course == COURSE_PASS) {
        queue_drop(&guest->in, len);
        session_enter(session, &tunnel_stage);
    }
    return true;
}

const struct stage opening_stage = {sizeof(struct opening), .advance = advance_opening};
