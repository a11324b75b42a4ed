#include "helpers/http/secrets/vault.h"

#include <openssl/evp.h>
#include <string.h>

#include "abi/helpers/http.h"
#include "base/heap.h"
#include "helpers/http/secrets/scrub.h"

#define BASIC "Basic "

static struct secret {
    const char *value, *placeholder;
} secrets[SECRETS_MAX];
static size_t secret_count;

/* One secret may be given for several hosts. */
static bool is_new(const char *value)
{
    for (size_t i = 0; i < secret_count; i++)
        if (strcmp(secrets[i].value, value) == 0)
            return false;
    return true;
}

void vault_load(struct fields fields)
{
    for (struct fields record; fields_take_record(&fields, "value", &record);) {
        struct secret secret = {fields_get(record, "value"), fields_get(record, "placeholder")};
        size_t public_len = fields_number(record, "prefix", 0);

        if (is_new(secret.value))
            scrub_learn(secret.value + public_len, secret.placeholder + public_len);
        secrets[secret_count++] = secret;
    }
}

static uint64_t substitute(const char *text, size_t len, uint64_t allowed, struct text *out)
{
    uint64_t used = 0;

    for (size_t i = 0; i < secret_count; i++) {
        size_t placeholder_len = strlen(secrets[i].placeholder);
        const char *end = text + len, *found;
        struct text next = {0};

        if (!(allowed >> i & 1) || !memmem(text, len, secrets[i].placeholder, placeholder_len))
            continue;
        for (; (found = memmem(text, end - text, secrets[i].placeholder, placeholder_len));
             text = found + placeholder_len) {
            text_append(&next, text, found - text);
            text_append(&next, secrets[i].value, strlen(secrets[i].value));
        }
        text_append(&next, text, end - text);
        text_release(out);
        *out = next;
        used |= (uint64_t)1 << i;
        if (out->failed)
            break;
        text = out->data;
        len = out->len;
    }
    return used;
}

static uint64_t substitute_in_basic(const char *value, uint64_t allowed, struct text *out)
{
    const char *encoded = value + strlen(BASIC) + strspn(value + strlen(BASIC), " ");
    size_t len = strlen(encoded), padding = len - strcspn(encoded, "=");
    AUTO_FREE uint8_t *decoded = heap_alloc(len + 1);
    int decoded_len = decoded ? EVP_DecodeBlock(decoded, (const uint8_t *)encoded, (int)len) : -1;
    AUTO_TEXT struct text revealed = {0};

    if (decoded_len < (int)padding)
        return 0;

    uint64_t used = substitute((char *)decoded, decoded_len - padding, allowed, &revealed);
    AUTO_FREE uint8_t *again = used && !revealed.failed ? heap_alloc(2 * revealed.len + 4) : NULL;

    if (again) {
        EVP_EncodeBlock(again, (uint8_t *)revealed.data, (int)revealed.len);
        text_printf(out, BASIC "%s", again);
    }
    out->failed |= used && !again;
    return used;
}

uint64_t vault_reveal(const char *value, uint64_t allowed, struct text *out)
{
    uint64_t used = substitute(value, strlen(value), allowed, out);

    if (used || strncasecmp(value, BASIC, strlen(BASIC)) != 0)
        return used;
    return substitute_in_basic(value, allowed, out);
}
