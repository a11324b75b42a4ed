#include "helpers/net/proxy/route.h"

#include <arpa/inet.h>
#include <errno.h>
#include <openssl/x509v3.h>

#include "base/host/descriptor.h"

static const struct proxy_settings *settings; /* NULL if there is no proxy */

int route_setup(int fd)
{
    AUTO_CLOSE int file = fd;
    size_t size = lseek(file, 0, SEEK_END);
    void *bytes = malloc(size);

    if (!bytes || lseek(file, 0, SEEK_SET) || read(file, bytes, size) != (ssize_t)size)
        _exit(1); /* rather than go round the proxy */
    settings = bytes;
    return 0;
}

static bool is_exception(const struct rule *rule, const struct attempt *attempt)
{
    if (attempt->to.port < rule->ports.first || attempt->to.port > rule->ports.last)
        return false;
    if (rule->kind == RULE_PUBLIC)
        return true;
    return attempt->name[0] ? rule_matches_name(rule, attempt->name)
                            : rule_matches_ip(rule, attempt->to.ip);
}

/* A guest that has proxy variables of its own may be allowed to reach the proxy. */
static bool is_destination(const struct proxy *proxy, const struct attempt *attempt)
{
    return proxy->kind && proxy->at.port == attempt->to.port &&
           strcmp(proxy->name, attempt->name) == 0 &&
           (proxy->name[0] || ip_equal(proxy->at.ip, attempt->to.ip));
}

const struct proxy *route_proxy(const struct attempt *attempt)
{
    if (!settings || attempt->kind != ATTEMPT_TCP)
        return NULL;
    for (size_t i = 0; i < settings->exception_count; i++)
        if (is_exception(&settings->exceptions[i], attempt))
            return NULL;
    for (size_t use = 0; use < PROXY_USES; use++)
        if (is_destination(&settings->proxies[use], attempt))
            return NULL;

    const struct proxy *proxy =
        &settings->proxies[attempt->to.port == HTTP_PORT    ? PROXY_FOR_HTTP
                           : attempt->to.port == HTTPS_PORT ? PROXY_FOR_HTTPS
                                                            : PROXY_FOR_OTHERS];
    return proxy->kind ? proxy : NULL;
}

/* The variables name a way to the internet. --proxy may name one into a private network. */
bool route_is_direct(struct in6_addr ip)
{
    return settings->chosen ? ip_is_loopback(ip) : !ip_is_public(ip);
}

void route_put_target(struct text *out, const struct attempt *attempt)
{
    const struct in6_addr *ip = &attempt->to.ip;
    char text[INET6_ADDRSTRLEN];

    if (attempt->name[0])
        text_printf(out, "%s", attempt->name);
    else if (ip_is_v4(*ip))
        text_printf(out, "%s", inet_ntop(AF_INET, &ip->s6_addr32[3], text, sizeof text));
    else
        text_printf(out, "[%s]", inet_ntop(AF_INET6, ip, text, sizeof text));
    text_printf(out, ":%u", attempt->to.port);
}

void route_put_login(struct text *out, const struct proxy *proxy)
{
    char login[2 * PROXY_SECRET_BYTES];
    unsigned char encoded[2 * sizeof login];
    int len = snprintf(login, sizeof login, "%s:%s", proxy->user, proxy->password);

    if (len > 1 && EVP_EncodeBlock(encoded, (unsigned char *)login, len))
        text_printf(out, "Proxy-Authorization: Basic %s\r\n", encoded);
}

/* Made on first need, since reading the authorities takes tens of milliseconds. */
static SSL_CTX *tls_context(void)
{
    static SSL_CTX *made;

    if (made || !OPENSSL_init_ssl(OPENSSL_INIT_NO_LOAD_CONFIG, NULL) ||
        !(made = SSL_CTX_new(TLS_client_method())))
        return made;
    SSL_CTX_set_verify(made, SSL_VERIFY_PEER, NULL);
    SSL_CTX_set_min_proto_version(made, TLS1_2_VERSION);
    SSL_CTX_set_options(made, SSL_OP_IGNORE_UNEXPECTED_EOF);
    SSL_CTX_set_mode(made, SSL_MODE_RELEASE_BUFFERS);
    X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(made), X509_V_FLAG_PARTIAL_CHAIN);

    BIO *pem = BIO_new_mem_buf(settings->exceptions + settings->exception_count,
                               (int)settings->authority_bytes);
    for (X509 *one; pem && (one = PEM_read_bio_X509_AUX(pem, NULL, NULL, NULL)); X509_free(one))
        X509_STORE_add_cert(SSL_CTX_get_cert_store(made), one);
    BIO_free(pem);
    return made;
}

static bool expect_peer(SSL *ssl, const struct proxy *proxy)
{
    size_t skipped = ip_is_v4(proxy->at.ip) ? sizeof proxy->at.ip - sizeof(struct in_addr) : 0;

    if (proxy->name[0])
        return SSL_set_tlsext_host_name(ssl, proxy->name) && SSL_set1_host(ssl, proxy->name);
    return X509_VERIFY_PARAM_set1_ip(SSL_get0_param(ssl), proxy->at.ip.s6_addr + skipped,
                                     sizeof proxy->at.ip - skipped);
}

SSL *route_tls_client(const struct proxy *proxy, int fd)
{
    SSL *ssl = SSL_new(tls_context());

    if (ssl && SSL_set_fd(ssl, fd) && expect_peer(ssl, proxy))
        return ssl;
    SSL_free(ssl);
    return NULL;
}
