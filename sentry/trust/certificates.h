/* Certificates and stores of them, as bytes. None is verified here, and any may be the guest's. */
#pragma once

#include "base/cursor.h"
#include "base/text.h"

/* Does it have the line that begins or ends a certificate? */
bool pem_has_certificate(const char *text, size_t len);

struct pem_block {
    const char *text; /* from its first dash to its last */
    size_t len;
    uint8_t der[16 * KIB];
    size_t der_len;
};

/* Finds the next certificate in a string, and moves `*rest` past it. */
bool pem_next(const char **rest, struct pem_block *out);

/* Steps over the next DER value, and returns its contents. */
struct cursor der_next(struct cursor *der, uint8_t *tag);

/* The number by which OpenSSL names a certificate in a hashed directory. */
bool certificate_subject_hash(struct cursor der, uint32_t *out);

/*
 * Writes a JKS store with the certificates of `store`, which is JKS or PKCS #12, and those of
 * `pem`. Every Java reads that. False if `store` has none in the clear.
 */
bool keystore_merge(struct cursor store, const char *pem, struct text *out);
