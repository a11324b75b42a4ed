#include "sentry/trust/certificates.h"

#include <ctype.h>
#include <resolv.h>
#include <sha1.h>

#define PEM_BEGIN "-----BEGIN CERTIFICATE-----"
#define PEM_END   "-----END CERTIFICATE-----"

enum {
    DER_OID = 0x06,
    DER_UTF8 = 0x0c,
    DER_SEQUENCE = 0x30,
    DER_SET = 0x31,
    DER_VERSION = 0xa0
};

bool pem_has_certificate(const char *text, size_t len)
{
    static const char ending[] = " CERTIFICATE-----";

    return len && memmem(text, len, ending, strlen(ending));
}

bool pem_next(const char **rest, struct pem_block *out)
{
    char base64[2 * sizeof out->der];

    for (const char *begin, *end; (begin = strstr(*rest, PEM_BEGIN)) &&
                                  (end = strstr(begin + strlen(PEM_BEGIN), PEM_END));) {
        const char *body = begin + strlen(PEM_BEGIN);

        *rest = end + strlen(PEM_END);
        if ((size_t)(end - body) >= sizeof base64)
            continue;
        *(char *)mempcpy(base64, body, end - body) = '\0';

        int len = b64_pton(base64, out->der, sizeof out->der);

        if (len <= 0)
            continue;
        out->text = begin;
        out->len = *rest - begin;
        out->der_len = len;
        return true;
    }
    return false;
}

struct cursor der_next(struct cursor *der, uint8_t *tag)
{
    *tag = cursor_u8(der);

    uint8_t first = cursor_u8(der);

    return cursor_split(der, first < 0x80 ? first : cursor_be(der, first - 0x80));
}

/* Appends a value that is shorter than 64 KiB. */
static void der_append(struct text *out, uint8_t tag, const void *contents, size_t len)
{
    size_t width = len < 0x80 ? 0 : len < 0x100 ? 1 : 2;
    uint8_t head[] = {tag, width ? 0x80 + width : len, width == 2 ? len >> 8 : len, len};

    text_append(out, head, 2 + width);
    if (len)
        text_append(out, contents, len);
}

/* As OpenSSL compares names: in lower case, and with one space between words. */
static void fold(struct cursor value, struct text *out)
{
    for (bool gap = false; cursor_left(&value);) {
        uint8_t byte = cursor_u8(&value), folded = tolower(byte);

        if (!isspace(byte) && gap && out->len)
            text_append(out, " ", 1);
        if (!(gap = isspace(byte)))
            text_append(out, &folded, 1);
    }
}

/* Each part of a name is a set, which in practice holds one type and its value. */
static void append_canonical(struct text *name, struct cursor part)
{
    AUTO_TEXT struct text value = {0}, pair = {0}, set = {0};
    uint8_t tag;
    struct cursor attribute = der_next(&part, &tag), type = der_next(&attribute, &tag);

    fold(der_next(&attribute, &tag), &value);
    der_append(&pair, DER_OID, type.data, type.len);
    der_append(&pair, DER_UTF8, value.data, value.len);
    der_append(&set, DER_SEQUENCE, pair.data, pair.len);
    der_append(name, DER_SET, set.data, set.len);
    name->failed |= attribute.failed || value.failed || pair.failed || set.failed;
}

bool certificate_subject_hash(struct cursor der, uint32_t *out)
{
    AUTO_TEXT struct text name = {0};
    uint8_t tag, digest[SHA1_DIGEST_LENGTH];
    struct cursor certificate = der_next(&der, &tag), fields = der_next(&certificate, &tag);
    struct cursor subject = der_next(&fields, &tag);
    SHA1_CTX sha1;

    /* After the serial number come the algorithm, the issuer, the validity and the subject. */
    for (int left = tag == DER_VERSION ? 5 : 4; left; left--)
        subject = der_next(&fields, &tag);
    while (cursor_left(&subject))
        append_canonical(&name, der_next(&subject, &tag));
    if (subject.failed || name.failed || !name.len)
        return false;
    SHA1Init(&sha1);
    SHA1Update(&sha1, (const uint8_t *)name.data, name.len);
    SHA1Final(digest, &sha1);
    memcpy(out, digest, sizeof *out);
    return true;
}
