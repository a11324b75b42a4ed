#include "cmd/oci/config.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/host/message.h"
#include "base/text.h"
#include "cmd/options/text_file.h"

/* jansson's integers are signed, and limits and masks use all 64 bits, so those are wrapped. */
static void wrap_large_numbers(const char *at, struct text *out)
{
    for (bool quoted = false; *at;) {
        size_t len = quoted ? strcspn(at, "\\\"") : strspn(at, "0123456789");
        errno = 0;
        uint64_t number = quoted || !len ? 0 : strtoull(at, NULL, 10);

        if (!len) {
            len = *at == '\\' && at[1] ? 2 : 1;
            quoted ^= *at == '"';
        }
        if (number > INT64_MAX && !errno)
            text_printf(out, "%" PRId64, (int64_t)number);
        else
            text_append(out, at, len);
        at += len;
    }
}

json_t *config_load(const char *path)
{
    AUTO_TEXT struct text wrapped = {0};
    json_error_t problem;
    char *text;

    if (text_file_read("the engine's file", path, 16, &text))
        return NULL;
    wrap_large_numbers(text, &wrapped);

    json_t *config = json_loads(wrapped.data ?: "", JSON_REJECT_DUPLICATES, &problem);
    if (json_is_object(config))
        return config;
    complain(0, "%s: %s", path,
             config ? "it is not an object"
                    : word_printf("line %d: %s", problem.line, problem.text));
    return NULL;
}

void config_accept(json_t *object, const char *key)
{
    json_incref(json_object_get(object, key));
    json_object_del(object, key);
}

static json_t *take(json_t *object, const char *key, json_type type)
{
    json_t *value = json_object_get(object, key);

    if (!value || json_typeof(value) != type)
        return NULL;
    config_accept(object, key);
    return value;
}

const char *config_text(json_t *object, const char *key)
{
    const char *text = json_string_value(take(object, key, JSON_STRING));
    return text && *text ? text : NULL;
}

int64_t config_number(json_t *object, const char *key, int64_t otherwise)
{
    json_t *number = take(object, key, JSON_INTEGER);
    return number ? json_integer_value(number) : otherwise;
}

uint64_t config_unsigned(json_t *object, const char *key, uint64_t otherwise)
{
    return (uint64_t)config_number(object, key, (int64_t)otherwise);
}

bool config_flag(json_t *object, const char *key)
{
    return take(object, key, JSON_TRUE);
}

struct words config_words(json_t *object, const char *key)
{
    struct words words = {0};

    config_for_each(item, object, key) {
        if (!json_is_string(item))
            return (struct words){0};
        words_add(&words, json_string_value(item));
    }
    if (words.count) {
        words_add(&words, NULL);
        words.count--;
        config_accept(object, key);
    }
    return words;
}

/* The parser has bounded the depth. */
int config_check_spent(json_t *value, const char *path) // NOLINT(misc-no-recursion)
{
    const char *key;
    json_t *item;
    size_t index;
    int error = 0;

    json_object_foreach(value, key, item)
        error =
            error ?: config_check_spent(item, word_printf("%s%s%s", path, *path ? "." : "", key));
    json_array_foreach(value, index, item)
        error = error ?: config_check_spent(item, word_printf("%s[%zu]", path, index));
    if (json_is_true(value) || json_string_length(value) || json_number_value(value) != 0)
        return complain(-ENOTSUP, "cannot honour %s: %s", path, json_dumps(value, JSON_ENCODE_ANY));
    return error;
}
