#include "helpers/http/secrets/forms.h"

#include <ctype.h>
#include <openssl/evp.h>
#include <string.h>

#include "base/host/words.h"

#define ALPHANUMERIC "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"
#define BASE64       ALPHANUMERIC "+/"
#define BASE64_URL   ALPHANUMERIC "-_"
#define DIGIT_BITS   6
#define ESCAPE_MAX   6 /* bytes */

static const struct escaping {
    const char *prefix; /* of two hex digits; NULL for a backslash and the byte itself */
    const char *only;   /* the bytes that are escaped, or NULL for all but those that are */
    const char *kept;
    bool plus_is_space;
} escapings[] = {
    {"", .only = ""},                                          /* as it is */
    {"", .kept = ""},                                          /* in hex */
    {"%", .kept = ALPHANUMERIC "-._~"},                        /* in a URL */
    {"%", .kept = ALPHANUMERIC "-._~/"},                       /* by Python's quote */
    {"%", .kept = ALPHANUMERIC "-._~!*'()"},                   /* by encodeURIComponent */
    {"%", .kept = ALPHANUMERIC "-._~!*'();/?:@&=+$,#"},        /* by encodeURI */
    {"%", .kept = ALPHANUMERIC},                               /* by the cautious */
    {"%", .kept = ALPHANUMERIC "-._~", .plus_is_space = true}, /* in a form */
    {NULL, .only = "\"\\"},                                    /* in JSON */
    {NULL, .only = "\"\\/"},                                   /* by PHP's json_encode */
    {"\\u00", .only = "<>&"},                                  /* by Go's */
    {"\\u00", .only = "<>&'+"},                                /* by .NET's */
    {"\\u00", .only = "<>&'="},                                /* by Gson */
    {"&#", .only = "+"},                                       /* in HTML, by Go's templates */
    {"&#x", .only = "="},                                      /* by Handlebars */
    {"&#x", .only = "/"},                                      /* by OWASP's advice */
    {"&#x", .only = "/="},                                     /* by Mustache */
    {"&#x", .only = "+"},                                      /* by .NET */
    {"&#x", .kept = ALPHANUMERIC ",.-_ "},                     /* by ESAPI */
};

/* Writes `bytes` as `secret` would be escaped, so that both come to one length. */
static char *escape(const struct escaping *how, const char *secret, const char *bytes)
{
    char *text = word_alloc(ESCAPE_MAX * strlen(secret) + 1), *at = text;

    for (; *secret; secret++, bytes++) {
        if (how->plus_is_space && *secret == ' ')
            *at++ = (char)(*bytes == ' ' ? '+' : *bytes);
        else if (how->only ? !strchr(how->only, *secret) : strchr(how->kept, *secret) != NULL)
            *at++ = *bytes;
        else if (how->prefix && strcmp(how->prefix, "&#") == 0) /* two decimal digits */
            at += sprintf(at, "&#%d;", toupper((uint8_t)*bytes));
        else if (how->prefix)
            at += sprintf(at, "%s%02x%s", how->prefix, (uint8_t)*bytes,
                          *how->prefix == '&' ? ";" : "");
        else
            at += sprintf(at, "%c%c", isalnum((uint8_t)*bytes) ? *bytes : '\\', *bytes);
    }
    *at = '\0';
    return text;
}

/* The digits of `len` bytes that `offset` zeroes precede. */
static char *encode(const char *bytes, size_t len, size_t offset, const char *alphabet)
{
    uint8_t *padded = word_alloc_zeroed(offset + len);
    char *digits = word_alloc(2 * (offset + len));

    memcpy(padded + offset, bytes, len);
    EVP_EncodeBlock((uint8_t *)digits, padded, (int)(offset + len));
    for (char *at = digits; *at && *at != '='; at++)
        *at = alphabet[strchr(BASE64, *at) - BASE64];
    free(padded);
    return digits;
}

static struct shared_digit share(const char *digit, const char *alphabet, unsigned mask)
{
    return (struct shared_digit){mask, mask ? (strchr(alphabet, *digit) - alphabet) & mask : 0};
}

/* What comes before a secret shifts its bits by one of three amounts. */
static struct form in_base64(const char *secret, const char *placeholder, size_t offset,
                             const char *alphabet)
{
    size_t len = strlen(secret), start_bit = 8 * offset, end_bit = 8 * (offset + len);
    size_t first = (start_bit + DIGIT_BITS - 1) / DIGIT_BITS, end = end_bit / DIGIT_BITS;
    const char *stand_in = encode(placeholder, len, offset, alphabet);
    unsigned all = (1 << DIGIT_BITS) - 1;

    return (struct form){
        encode(secret, len, offset, alphabet) + first,
        stand_in + first,
        end - first,
        alphabet,
        share(stand_in + first - !!first, alphabet, (1 << (DIGIT_BITS * first - start_bit)) - 1),
        share(stand_in + end, alphabet, all & ~(all >> end_bit % DIGIT_BITS)),
    };
}

void forms_spell(const char *secret, const char *placeholder, void (*take)(struct form form))
{
    const char *texts[ARRAY_SIZE(escapings) + 1] = {0}, **last = texts;

    for (size_t i = 0; i < ARRAY_SIZE(escapings); i++) {
        char *text = escape(&escapings[i], secret, secret);

        if (word_index(text, texts) >= 0) {
            free(text);
            continue;
        }
        *last++ = text;
        take((struct form){text, escape(&escapings[i], secret, placeholder), .len = strlen(text)});
    }
    for (size_t offset = 0; offset < 3; offset++) {
        take(in_base64(secret, placeholder, offset, BASE64));
        take(in_base64(secret, placeholder, offset, BASE64_URL));
    }
}
