/* A server's handshake is run on the bytes, as far as the callback for the hello. */
#include "helpers/net/opening.h"

#include <openssl/err.h>
#include <openssl/ssl.h>

#include "base/cursor.h"

/* OpenSSL gives an extension as it came. Ours is a list, and must hold just one host name. */
static bool add_server_name(struct cursor extension, struct claims *claims)
{
    size_t list_len = cursor_be(&extension, 2);
    bool is_one_list = list_len == cursor_left(&extension);
    unsigned type = cursor_u8(&extension);
    size_t len = cursor_be(&extension, 2);

    return is_one_list && !extension.failed && type == TLSEXT_NAMETYPE_host_name &&
           len == cursor_left(&extension) &&
           claims_add(claims, (const char *)cursor_take(&extension, len), len);
}

static int on_hello(SSL *ssl, int *alert, void *unused)
{
    const unsigned char *extension;
    size_t len;

    if (SSL_client_hello_get0_ext(ssl, TLSEXT_TYPE_server_name, &extension, &len) &&
        !add_server_name(cursor_over(extension, len), SSL_get_app_data(ssl)))
        return SSL_CLIENT_HELLO_ERROR;
    return SSL_CLIENT_HELLO_RETRY;
}

/* Made on first need, since that takes milliseconds. */
static SSL_CTX *context(void)
{
    static SSL_CTX *made;

    if (!made && OPENSSL_init_ssl(OPENSSL_INIT_NO_LOAD_CONFIG, NULL) &&
        (made = SSL_CTX_new(TLS_server_method())))
        SSL_CTX_set_client_hello_cb(made, on_hello, NULL);
    return made;
}

enum opening_kind tls_parse(const void *bytes, size_t len, struct claims *out)
{
    SSL *ssl = SSL_new(context());
    int outcome = SSL_ERROR_SSL;

    out->protocol = SPEAKS_TLS;
    if (ssl) {
        SSL_set_bio(ssl, BIO_new_mem_buf(bytes, (int)len), BIO_new(BIO_s_null()));
        SSL_set_app_data(ssl, out);
    }
    if (ssl && SSL_get_rbio(ssl) && SSL_get_wbio(ssl)) {
        BIO_set_mem_eof_return(SSL_get_rbio(ssl), -1);
        outcome = SSL_get_error(ssl, SSL_accept(ssl));
    }
    SSL_free(ssl);
    ERR_clear_error();
    if (outcome == SSL_ERROR_WANT_CLIENT_HELLO_CB)
        return OPENING_COMPLETE;
    return outcome == SSL_ERROR_WANT_READ ? OPENING_INCOMPLETE : OPENING_MALFORMED;
}
