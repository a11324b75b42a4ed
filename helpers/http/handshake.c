/*
 * The guest's handshake is held at its hello until the server's is done. So the guest is offered
 * the protocol that the server chose, and gets no connection at all to a server that is not
 * verified.
 */
#include <openssl/err.h>
#include <openssl/x509v3.h>

#include "base/cursor.h"
#include "helpers/http/secrets/authority.h"
#include "helpers/http/secrets/roots.h"
#include "helpers/http/session.h"

#define HTTP2 "\x02h2"
#define HTTP1 "\x08http/1.1"

struct handshake {
    bool offers_http2, offers_http1;
    enum {
        SERVER_PENDING,
        SERVER_VERIFIED,
        SERVER_REFUSED
    } server;
};

/* `entry` is a protocol's name after its length. */
static bool lists(struct cursor list, const char *entry)
{
    while (cursor_left(&list) && !list.failed) {
        size_t len = cursor_u8(&list);
        const uint8_t *name = cursor_take(&list, len);

        if (!list.failed && len == (size_t)entry[0] && memcmp(name, entry + 1, len) == 0)
            return true;
    }
    return false;
}

static int on_hello(SSL *tls, int *alert, void *unused)
{
    struct session *session = SSL_get_app_data(tls);
    struct handshake *handshake = session->state;
    const uint8_t *extension;
    size_t len;

    if (SSL_client_hello_get0_ext(tls, TLSEXT_TYPE_application_layer_protocol_negotiation,
                                  &extension, &len) &&
        len > 2) {
        handshake->offers_http2 = lists(cursor_over(extension + 2, len - 2), HTTP2);
        handshake->offers_http1 = lists(cursor_over(extension + 2, len - 2), HTTP1);
    }
    if (handshake->server == SERVER_PENDING)
        return SSL_CLIENT_HELLO_RETRY;
    *alert = SSL_AD_BAD_CERTIFICATE;
    return handshake->server == SERVER_VERIFIED && authority_vouch(tls, session->origin.verified)
               ? SSL_CLIENT_HELLO_SUCCESS
               : SSL_CLIENT_HELLO_ERROR;
}

static int choose_protocol(SSL *tls, const uint8_t **chosen, uint8_t *chosen_len,
                           const uint8_t *offered, unsigned offered_len, void *unused)
{
    const struct session *session = SSL_get_app_data(tls);
    unsigned len;

    SSL_get0_alpn_selected(session->server.tls, chosen, &len);
    *chosen_len = len;
    return len ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_NOACK;
}

static SSL_CTX *new_context(const SSL_METHOD *method)
{
    SSL_CTX *context = SSL_CTX_new(method);

    if (context) {
        SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
        SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET);
        SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
        SSL_CTX_set_ciphersuites(context, "TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384:"
                                          "TLS_CHACHA20_POLY1305_SHA256");
    }
    return context;
}

static SSL_CTX *guest_context(void)
{
    static SSL_CTX *context;

    if (!context && (context = new_context(TLS_server_method()))) {
        SSL_CTX_set_options(context, SSL_OP_CIPHER_SERVER_PREFERENCE); /* the fastest */
        SSL_CTX_set_num_tickets(context, 0);
        SSL_CTX_set_client_hello_cb(context, on_hello, NULL);
        SSL_CTX_set_alpn_select_cb(context, choose_protocol, NULL);
    }
    return context;
}

static SSL_CTX *server_context(void)
{
    static SSL_CTX *context;

    if (!context && (context = new_context(TLS_client_method())))
        roots_require(context);
    return context;
}

static bool greet_server(struct session *session)
{
    const struct handshake *handshake = session->state;
    struct host_text host = attempt_host(&session->origin.attempt);
    char protocols[sizeof HTTP2 HTTP1];

    if (!wire_start_tls(&session->server, server_context()))
        return false;

    SSL *tls = session->server.tls;
    X509_VERIFY_PARAM *check = SSL_get0_param(tls);

    stpcpy(stpcpy(protocols, handshake->offers_http2 ? HTTP2 : ""),
           handshake->offers_http1 ? HTTP1 : "");
    if (*protocols && SSL_set_alpn_protos(tls, (uint8_t *)protocols, strlen(protocols)))
        return false;
    if (ip_parse(host.text, strlen(host.text), &(struct in6_addr){0}))
        return X509_VERIFY_PARAM_set1_ip_asc(check, host.text);
    return X509_VERIFY_PARAM_set1_host(check, host.text, 0) &&
           SSL_set_tlsext_host_name(tls, host.text);
}

static bool is_waiting(int outcome)
{
    return outcome == SSL_ERROR_WANT_READ || outcome == SSL_ERROR_WANT_WRITE;
}

static enum fault fault_of_server(const SSL *tls)
{
    switch (tls ? SSL_get_verify_result(tls) : X509_V_OK) {
    case X509_V_OK:
        return FAULT_SERVER_TLS;
    case X509_V_ERR_HOSTNAME_MISMATCH:
    case X509_V_ERR_IP_ADDRESS_MISMATCH:
    case X509_V_ERR_CERT_HAS_EXPIRED:
    case X509_V_ERR_CERT_NOT_YET_VALID:
        return FAULT_WRONG_CERTIFICATE;
    default:
        return FAULT_UNKNOWN_ISSUER;
    }
}

/* This is the one place where a connection becomes fit for a secret. */
static bool shake_with_server(struct session *session)
{
    struct handshake *handshake = session->state;
    struct origin *origin = &session->origin;
    SSL *tls = session->server.tls ?: greet_server(session) ? session->server.tls : NULL;
    int outcome = tls ? SSL_get_error(tls, SSL_connect(tls)) : SSL_ERROR_SSL;

    ERR_clear_error();
    if (is_waiting(outcome))
        return false;
    if (outcome != SSL_ERROR_NONE || !SSL_get0_peer_certificate(tls) ||
        SSL_get_verify_result(tls) != X509_V_OK) {
        check_fault(&origin->attempt, fault_of_server(tls));
        handshake->server = SERVER_REFUSED;
        return true;
    }
    handshake->server = SERVER_VERIFIED;
    strcpy(origin->verified, attempt_host(&origin->attempt).text);
    origin->attempt.claim[0] = '\0';
    origin->secrets = policy_secrets(&rules, origin->verified, origin->attempt.to.port);
    return true;
}

static bool guest_distrusts(void)
{
    int alert = ERR_GET_REASON(ERR_peek_error()) - SSL_AD_REASON_OFFSET;

    return alert == SSL_AD_UNKNOWN_CA || alert == SSL_AD_BAD_CERTIFICATE ||
           alert == SSL_AD_CERTIFICATE_UNKNOWN;
}

static bool advance_handshake(struct session *session)
{
    const struct handshake *handshake = session->state;
    struct wire *guest = &session->guest;

    if (!guest->tls &&
        !(wire_start_tls(guest, guest_context()) && SSL_set_app_data(guest->tls, session)))
        return session_close(session, false);

    int outcome = SSL_get_error(guest->tls, SSL_accept(guest->tls));
    bool is_distrusted = guest_distrusts();
    const uint8_t *protocol;
    unsigned len;

    ERR_clear_error();
    if (outcome == SSL_ERROR_WANT_CLIENT_HELLO_CB)
        return shake_with_server(session);
    if (is_waiting(outcome))
        return false;
    if (outcome == SSL_ERROR_NONE) {
        SSL_get0_alpn_selected(guest->tls, &protocol, &len);
        return session_enter(session, len == strlen(HTTP2) - 1 ? &http2_stage : &http1_stage);
    }
    if (is_distrusted && handshake->server == SERVER_VERIFIED)
        check_fault(&session->origin.attempt, FAULT_GUEST_TLS);
    /* With no session, there is nothing more to read or write. */
    guest->has_ended = guest->is_deaf = session->server.is_deaf = true;
    return session_close(session, false);
}

const struct stage handshake_stage = {sizeof(struct handshake), advance_handshake,
                                      .drives_wires = true};
