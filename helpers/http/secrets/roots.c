/*
 * OpenSSL takes some 50 ms to decode a host's bundle, and a server needs one certificate of it. So
 * they are kept as DER, and one is given to OpenSSL when it has the name of an issuer in it.
 */
#include "helpers/http/secrets/roots.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>
#include <string.h>

#include "base/host/words.h"

static struct root {
    uint8_t *der; /* NULL once it is in the store */
    long len;
} * roots;
static size_t root_count;

void roots_add(const char *pem)
{
    BIO *text = must_allocate(BIO_new_mem_buf(pem, -1));
    char *kind, *headers;
    struct root root;

    /* A damaged entry is passed over. */
    for (size_t left = SIZE_MAX; BIO_ctrl_pending(text) < left;) {
        left = BIO_ctrl_pending(text);
        if (!PEM_read_bio(text, &kind, &headers, &root.der, &root.len))
            continue;
        if (word_among(kind, PEM_STRING_X509, PEM_STRING_X509_TRUSTED)) {
            roots = array_grow(roots, root_count, sizeof *roots);
            roots[root_count++] = root;
        } else {
            OPENSSL_clear_free(root.der, root.len);
        }
        OPENSSL_free(kind);
        OPENSSL_free(headers);
    }
    BIO_free(text);
    ERR_clear_error();
}

/* By the text of the name's last part, since two encodings of one name count as equal. */
static void load_issuer(X509_STORE *store, const X509 *certificate)
{
    const X509_NAME *issuer = X509_get_issuer_name(certificate);
    const ASN1_STRING *part =
        X509_NAME_ENTRY_get_data(X509_NAME_get_entry(issuer, X509_NAME_entry_count(issuer) - 1));

    for (size_t i = 0; part && i < root_count; i++) {
        const uint8_t *der = roots[i].der;

        if (!der || !memmem(der, roots[i].len, part->data, part->length))
            continue;

        X509 *root = d2i_X509_AUX(NULL, &der, roots[i].len);

        OPENSSL_free(TAKE(roots[i].der));
        if (root && X509_STORE_add_cert(store, root))
            load_issuer(store, root); /* a bundle may hold intermediates */
        X509_free(root);
    }
}

static int verify(X509_STORE_CTX *context, void *unused)
{
    const STACK_OF(X509) *chain = X509_STORE_CTX_get0_untrusted(context);

    for (int i = 0; i < sk_X509_num(chain); i++)
        load_issuer(X509_STORE_CTX_get0_store(context), sk_X509_value(chain, i));
    ERR_clear_error();
    return X509_verify_cert(context) > 0;
}

void roots_require(SSL_CTX *context)
{
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
    SSL_CTX_set_cert_verify_callback(context, verify, NULL);
    X509_VERIFY_PARAM_set_hostflags(SSL_CTX_get0_param(context),
                                    X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    /* As in curl and Go, whatever the bundle holds is an anchor, even if it has an issuer. */
    X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(context), X509_V_FLAG_PARTIAL_CHAIN);
}
