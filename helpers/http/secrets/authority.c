/*
 * Strict verifiers want more than a signature: key identifiers, a critical basicConstraints and
 * keyUsage, serverAuth, the host in subjectAltName, and a short life for a server.
 */
#include "helpers/http/secrets/authority.h"

#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include "abi/net/rule.h"
#include "base/hash.h"
#include "base/random.h"
#include "base/timer.h"

#define AUTHORITY_DAYS 3650
#define SERVER_DAYS    90
#define RENEWAL        (SECOND * 3600 * 24 * 30)
#define CACHE_SIZE     64

struct extension {
    int nid;
    const char *value;
};

static EVP_PKEY *authority_key, *server_key;
static X509 *authority;

static bool describe(X509 *certificate, const char *name, EVP_PKEY *key, int days)
{
    return X509_set_version(certificate, X509_VERSION_3) &&
           ASN1_INTEGER_set_uint64(X509_get_serialNumber(certificate), random_u64() >> 1 | 1) &&
           X509_time_adj_ex(X509_getm_notBefore(certificate), -1, 0, NULL) &&
           X509_time_adj_ex(X509_getm_notAfter(certificate), days, 0, NULL) &&
           X509_NAME_add_entry_by_NID(X509_get_subject_name(certificate), NID_commonName,
                                      MBSTRING_ASC, (const uint8_t *)name, -1, -1, 0) &&
           X509_set_issuer_name(certificate, X509_get_subject_name(authority ?: certificate)) &&
           X509_set_pubkey(certificate, key);
}

/* `extensions` ends with a zero. The first certificate to be issued is the authority's own. */
static X509 *issue(const char *name, EVP_PKEY *key, int days, const struct extension *extensions)
{
    X509 *certificate = X509_new();
    bool ok = certificate && describe(certificate, name, key, days);
    X509V3_CTX context = {0};

    X509V3_set_ctx(&context, authority ?: certificate, certificate, NULL, NULL, 0);
    for (; ok && extensions->nid; extensions++) {
        X509_EXTENSION *made =
            X509V3_EXT_nconf_nid(NULL, &context, extensions->nid, extensions->value);

        ok = made && X509_add_ext(certificate, made, -1);
        X509_EXTENSION_free(made);
    }
    if (ok && X509_sign(certificate, authority_key, EVP_sha256()))
        return certificate;
    X509_free(certificate);
    return NULL;
}

bool authority_create(struct text *pem)
{
    static const struct extension extensions[] = {
        {NID_basic_constraints, "critical,CA:TRUE,pathlen:0"},
        {NID_key_usage, "critical,keyCertSign,cRLSign"},
        {NID_subject_key_identifier, "hash"},
        {0},
    };
    BIO *out = BIO_new(BIO_s_mem());
    char name[ub_common_name], *text;

    /* A bundle that was saved from another sandbox may hold that one's authority. */
    snprintf(name, sizeof name, "cordon sandbox %016lx", random_u64());
    if ((authority_key = EVP_EC_gen("P-256")))
        authority = issue(name, authority_key, AUTHORITY_DAYS, extensions);

    bool ok = authority && out && PEM_write_bio_X509(out, authority);

    if (ok) {
        size_t len = BIO_get_mem_data(out, &text);
        text_append(pem, text, len);
    }
    BIO_free(out);
    return ok && !pem->failed;
}

static X509 *issue_for(const char *host)
{
    char alternative[HOST_NAME_BYTES + 8];
    const struct extension extensions[] = {
        {NID_basic_constraints, "critical,CA:FALSE"},
        {NID_key_usage, "critical,digitalSignature"},
        {NID_ext_key_usage, "serverAuth"},
        {NID_subject_alt_name, alternative},
        {NID_subject_key_identifier, "hash"},
        {NID_authority_key_identifier, "keyid:always"},
        {0},
    };
    bool is_address = ip_parse(host, strlen(host), &(struct in6_addr){0});

    snprintf(alternative, sizeof alternative, "%s:%s", is_address ? "IP" : "DNS", host);
    if (!server_key && !(server_key = EVP_EC_gen("P-256")))
        return NULL;
    return issue(strlen(host) <= ub_common_name ? host : "cordon", server_key, SERVER_DAYS,
                 extensions);
}

bool authority_vouch(SSL *tls, const char *host)
{
    static struct issued {
        char host[HOST_NAME_BYTES];
        X509 *certificate;
        nanos when;
    } cache[CACHE_SIZE];
    struct issued *issued = &cache[hash_bytes(host, strlen(host), 0) % CACHE_SIZE];

    if (!issued->certificate || strcmp(issued->host, host) != 0 ||
        llabs(time_real() - issued->when) > RENEWAL) {
        X509_free(issued->certificate);
        *issued = (struct issued){.certificate = issue_for(host), .when = time_real()};
        strcpy(issued->host, host);
    }
    return issued->certificate &&
           SSL_use_cert_and_key(tls, issued->certificate, server_key, NULL, true);
}
