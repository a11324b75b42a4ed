/* A guest's trust store, read as each kind: PEM, a certificate, JKS and PKCS #12. */
#include "sentry/trust/certificates.h"
#include "tests/fuzz/world.h"

static void read_store(struct cursor bytes)
{
    AUTO_TEXT struct text text = {0}, merged = {0}, again = {0};
    struct pem_block block;
    uint32_t hash;

    text_append(&text, bytes.data, bytes.len);
    for (const char *rest = text.data ?: ""; pem_next(&rest, &block);) {
        REQUIRE(block.der_len < block.len && pem_has_certificate(block.text, block.len));
        certificate_subject_hash(cursor_over(block.der, block.der_len), &hash);
    }
    certificate_subject_hash(bytes, &hash);
    if (!keystore_merge(bytes, "", &merged))
        return;
    REQUIRE(merged.len <= 4 * bytes.len + 32);
    REQUIRE(keystore_merge(cursor_over(merged.data, merged.len), "", &again));
    REQUIRE(again.len == merged.len && memcmp(again.data, merged.data, merged.len) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len)
{
    world_begin();
    read_store(cursor_over(data, len));
    world_end();
    return 0;
}
