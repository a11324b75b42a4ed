/* The readers of certificates and Java's stores. tests/network/test_trust.py has the real programs.
 */
#include <criterion/criterion.h>
#include <stdlib.h>

#include "sentry/trust/certificates.h"

static const char pem[] = "-----BEGIN CERTIFICATE-----\n"
                          "MIIBuzCCAWGgAwIBAgIUGWg7MLbB8LfMO7G0HqSGiAp+h9IwCgYIKoZIzj0EAwIw\n"
                          "MzEVMBMGA1UECgwMQ29yZG9uICBUZXN0MRowGAYDVQQDDBFTYW5kYm94IEF1dGhv\n"
                          "cml0eTAeFw0yNzAxMDUxODIyMzJaFw0yNzAyMDQxODIyMzJaMDMxFTATBgNVBAoM\n"
                          "DENvcmRvbiAgVGVzdDEaMBgGA1UEAwwRU2FuZGJveCBBdXRob3JpdHkwWTATBgcq\n"
                          "hkjOPQIBBggqhkjOPQMBBwNCAAQpd1I7FqRgSjX76kcsqhH64frPAIc2H/5sF1Vm\n"
                          "6X6+dJ5o+yhXQoUr2U0x8224ged1Ghdh0/gzaQxnCIwxUoC0o1MwUTAdBgNVHQ4E\n"
                          "FgQUWjed84wU59EA3k081v0ldceQ+g0wHwYDVR0jBBgwFoAUWjed84wU59EA3k08\n"
                          "1v0ldceQ+g0wDwYDVR0TAQH/BAUwAwEB/zAKBggqhkjOPQQDAgNIADBFAiEAskbe\n"
                          "lhZ7kz50/p0doRufRRwUu8Rz91pArLI6Uio+q4gCIHBMCTErZqc85lGNTlzKyfVX\n"
                          "BHFTyLh3ICRCrogadvYA\n"
                          "-----END CERTIFICATE-----\n";
#define SUBJECT_HASH 0x56f7afaa /* from openssl x509 -subject_hash */

static struct pem_block block;

static void decode(void)
{
    cr_assert(pem_next(&(const char *){pem}, &block));
}

static struct text pkcs12_bag(void)
{
    static const char mark[] = "\x06\x0a\x2a\x86\x48\x86\xf7\x0d\x01\x09\x16\x01";
    size_t len = block.der_len, outer = len + 4;
    struct text store = {0};

    text_append(&store, "head", 4);
    text_append(&store, mark, sizeof mark - 1);
    text_append(&store, (uint8_t[]){0xa0, 0x82, outer >> 8, outer, 4, 0x82, len >> 8, len}, 8);
    text_append(&store, block.der, len);
    return store;
}

static uint64_t entry_count(const struct text *store)
{
    struct cursor count = cursor_slice(cursor_over(store->data, store->len), 8, 4);

    return cursor_be(&count, 4);
}

Test(certificates, a_subject_is_hashed_as_openssl_does, .init = decode)
{
    uint32_t hash;

    cr_assert(certificate_subject_hash(cursor_over(block.der, block.der_len), &hash));
    cr_assert_eq(hash, SUBJECT_HASH);
}

Test(certificates, a_broken_block_is_passed_over)
{
    AUTO_TEXT struct text text = {0};

    text_printf(&text, "-----BEGIN CERTIFICATE-----\n*\n-----END CERTIFICATE-----\n%s", pem);
    text_printf(&text, "-----BEGIN CERTIFICATE-----END CERTIFICATE-----");

    const char *rest = text.data;

    cr_assert(pem_next(&rest, &block));
    cr_assert_eq(block.len, strlen(pem) - 1);
    cr_assert_not(pem_next(&rest, &block));
}

Test(certificates, either_kind_of_store_is_merged, .init = decode)
{
    AUTO_TEXT struct text pkcs12 = pkcs12_bag(), jks = {0}, again = {0}, none = {0};

    cr_assert(keystore_merge(cursor_over(pkcs12.data, pkcs12.len), pem, &jks));
    cr_assert_eq(entry_count(&jks), 2);
    cr_assert(keystore_merge(cursor_over(jks.data, jks.len), pem, &again));
    cr_assert_eq(entry_count(&again), 3);
    cr_assert_not(keystore_merge(cursor_over(pkcs12.data, pkcs12.len - 1), pem, &none));
    cr_assert_not(keystore_merge(cursor_over(NULL, 0), pem, &none));
}

/* The sanitizers watch each read. */
Test(certificates, damage_makes_nothing_larger_than_its_input_allows, .init = decode)
{
    AUTO_TEXT struct text pkcs12 = pkcs12_bag(), jks = {0};
    const struct text der = {.data = (char *)block.der, .len = block.der_len};
    unsigned seed = 1;

    cr_assert(keystore_merge(cursor_over(pkcs12.data, pkcs12.len), pem, &jks));
    for (int i = 0; i < 20000; i++) {
        const struct text *whole = (const struct text *[]){&pkcs12, &jks, &der}[i % 3];
        size_t len = i % 2 ? whole->len : 1 + rand_r(&seed) % whole->len;
        uint8_t *bytes = memcpy(malloc(len), whole->data, len);
        AUTO_TEXT struct text out = {0};
        uint32_t hash;

        for (int damage = 0; damage < 4; damage++)
            bytes[rand_r(&seed) % MIN(len, 200U)] = rand_r(&seed);
        certificate_subject_hash(cursor_over(bytes, len), &hash);
        keystore_merge(cursor_over(bytes, len), "", &out);
        cr_assert_leq(out.len, len + 100);
        free(bytes);
    }
}
