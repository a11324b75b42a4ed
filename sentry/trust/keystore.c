/* Java's trust stores. Either format has each certificate whole, behind a mark that names its type.
 */
#include <endian.h>
#include <sha1.h>
#include <stdio.h>

#include "sentry/trust/certificates.h"

#define JKS_MAGIC       0xfeedfeed
#define JKS_VERSION     2
#define JKS_CERTIFICATE 2

static const uint8_t jks_mark[] = {0, 5, 'X', '.', '5', '0', '9'};
/* The object identifier x509Certificate, 1.2.840.113549.1.9.22.1. */
static const uint8_t pkcs12_mark[] = {6, 10, 0x2a, 0x86, 0x48, 0x86, 0xf7, 0x0d, 1, 9, 22, 1};

static void append_number(struct text *out, uint64_t number, size_t width)
{
    number = htobe64(number);
    text_append(out, (const char *)(&number + 1) - width, width);
}

static void append_entry(struct text *out, unsigned number, const uint8_t *der, size_t len)
{
    char alias[16];
    int alias_len = snprintf(alias, sizeof alias, "%u", number);

    append_number(out, JKS_CERTIFICATE, 4);
    append_number(out, alias_len, 2);
    text_append(out, alias, alias_len);
    append_number(out, 0, 8); /* when it was added */
    text_append(out, jks_mark, sizeof jks_mark);
    append_number(out, len, 4);
    text_append(out, der, len);
}

static bool skip_past(struct cursor *store, const uint8_t *mark, size_t len)
{
    size_t left = cursor_left(store);
    const uint8_t *found = left ? memmem(store->data + store->pos, left, mark, len) : NULL;

    if (found)
        cursor_seek(store, found + len - store->data);
    return found;
}

/* It has failed if there is no other. */
static struct cursor next_certificate(struct cursor *store, bool is_jks)
{
    uint8_t tag;

    if (is_jks && skip_past(store, jks_mark, sizeof jks_mark))
        return cursor_split(store, cursor_be(store, 4));
    if (is_jks || !skip_past(store, pkcs12_mark, sizeof pkcs12_mark))
        return (struct cursor){.failed = true};

    struct cursor wrapped = der_next(store, &tag);

    return der_next(&wrapped, &tag);
}

/* Java checks this only if it is given a password, and that of cacerts is always the same. */
static void append_digest(struct text *out)
{
    static const char salt[] = "\0c\0h\0a\0n\0g\0e\0i\0tMighty Aphrodite";
    uint8_t digest[SHA1_DIGEST_LENGTH];
    SHA1_CTX sha1;

    SHA1Init(&sha1);
    SHA1Update(&sha1, (const uint8_t *)salt, sizeof salt - 1);
    SHA1Update(&sha1, (const uint8_t *)out->data, out->len);
    SHA1Final(digest, &sha1);
    text_append(out, digest, sizeof digest);
}

bool keystore_merge(struct cursor store, const char *pem, struct text *out)
{
    AUTO_TEXT struct text entries = {0};
    bool is_jks = cursor_be(&store, 4) == JKS_MAGIC;
    unsigned count = 0;
    struct pem_block block;

    for (struct cursor der; (der = next_certificate(&store, is_jks)).len;)
        append_entry(&entries, count++, der.data, der.len);
    if (!count)
        return false;
    while (pem_next(&pem, &block))
        append_entry(&entries, count++, block.der, block.der_len);
    append_number(out, JKS_MAGIC, 4);
    append_number(out, JKS_VERSION, 4);
    append_number(out, count, 4);
    text_append(out, entries.data, entries.len);
    if (!(out->failed |= entries.failed))
        append_digest(out);
    return true;
}
