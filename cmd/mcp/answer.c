#include "cmd/mcp/answer.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#define HALF            (ANSWER_TEXT_MAX / 2)
#define REMARK_MAX      1024
#define REMARKS_MAX     (4 * KIB)
#define IMAGES_MAX      8
#define IMAGE_BYTES_MAX (8 * MIB) /* clients hang up on a message of over 10 MiB */
#define CHARACTER_MAX   4
#define BASE64_DIGITS   "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"

static bool continues_character(char byte)
{
    return (byte & 0xc0) == 0x80;
}

size_t whole_characters(const char *bytes, size_t len)
{
    size_t cut = len;

    while (cut && len - cut < CHARACTER_MAX - 1 && continues_character(bytes[cut]))
        cut--;
    return cut;
}

static void keep_last(struct text *text, size_t len)
{
    if (text->len > len) {
        memmove(text->data, text->data + text->len - len, len + 1);
        text->len = len;
    }
}

void excerpt_add(struct excerpt *excerpt, const char *bytes, size_t len)
{
    size_t first = MIN(len, HALF - excerpt->head.len), last = MIN(len - first, HALF);

    excerpt->total += len;
    text_append(&excerpt->head, bytes, first);
    text_append(&excerpt->tail, bytes + len - last, last);
    if (excerpt->tail.len > 2 * HALF)
        keep_last(&excerpt->tail, HALF);
}

/* Takes over the excerpt. */
static struct text excerpt_join(struct excerpt *excerpt)
{
    struct text all = excerpt->head;
    AUTO_TEXT struct text tail = excerpt->tail;
    size_t skipped = 0;

    keep_last(&tail, HALF);
    if (excerpt->total > ANSWER_TEXT_MAX && !all.failed && !tail.failed) {
        all.len = whole_characters(all.data, all.len - 1);
        while (skipped < CHARACTER_MAX - 1 && continues_character(tail.data[skipped]))
            skipped++;
        text_printf(&all, "\n[%" PRIu64 " bytes are left out here]\n",
                    excerpt->total - all.len - (tail.len - skipped));
    }
    text_append(&all, tail.data + skipped, tail.len - skipped);
    return all;
}

static PRINTF(2, 0) void add_remark(struct answer *answer, const char *format, va_list args)
{
    char line[REMARK_MAX];

    vsnprintf(line, sizeof line, format, args);
    text_printf(&answer->remarks, "[%s]\n", line);
}

void answer_remark(struct answer *answer, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    if (answer->remarks.len < REMARKS_MAX)
        add_remark(answer, format, args);
    va_end(args);
}

void answer_fail(struct answer *answer, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    add_remark(answer, format, args);
    va_end(args);
    answer->failed = true;
}

/* A client may refuse a whole result for one bad image. */
static bool is_base64(const char *text, size_t len)
{
    size_t digits = strspn(text, BASE64_DIGITS), padding = strspn(text + digits, "=");
    return len && len % 4 == 0 && digits + padding == len && padding <= 2;
}

void answer_image(struct answer *answer, const char *mime_type, const char *base64, size_t len)
{
    answer->images = answer->images ?: json_array();
    if (len > ANSWER_IMAGE_MAX || !is_base64(base64, len)) {
        answer_remark(answer, "an image is left out: it is over 3 MiB, or malformed");
    } else if (json_array_size(answer->images) == IMAGES_MAX) {
        answer_remark(answer, "an image is left out: only %d are shown", IMAGES_MAX);
    } else if (answer->image_bytes + len > IMAGE_BYTES_MAX) {
        answer_remark(answer, "an image is left out: together they would be over 6 MiB");
    } else {
        answer->image_bytes += len;
        json_array_append_new(answer->images, json_pack("{ssssss%}", "type", "image", "mimeType",
                                                        mime_type, "data", base64, len));
    }
}

/* The length of the character at `bytes`, or 0 if it is not UTF-8. */
static size_t character_length(const char *bytes, size_t left)
{
    uint8_t lead = (uint8_t)bytes[0];
    size_t len = lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : lead >= 0x80 ? 2 : 1;
    json_auto_t *valid = len <= left ? json_stringn(bytes, len) : NULL;

    return valid ? len : 0;
}

/* Each byte that is not UTF-8 becomes U+FFFD. */
static json_t *text_to_json(const struct text *text)
{
    AUTO_TEXT struct text mended = {0};
    json_t *string = json_stringn(text->data, text->len);

    for (size_t at = 0; !string && at < text->len;) {
        size_t len = character_length(text->data + at, text->len - at);
        text_append(&mended, len ? text->data + at : "\uFFFD", len ?: strlen("\uFFFD"));
        at += len ?: 1;
    }
    return string ?: json_stringn(mended.data, mended.len);
}

json_t *answer_finish(struct answer *answer)
{
    if (!answer->output.total && !answer->remarks.len && !json_array_size(answer->images))
        answer_remark(answer, "no output");

    AUTO_TEXT struct text text = excerpt_join(&answer->output), remarks = answer->remarks;
    json_auto_t *images = answer->images;
    json_t *content = json_array();

    if (remarks.len && text.len && text.data[text.len - 1] != '\n')
        text_append(&text, "\n", 1);
    text_append(&text, remarks.data, remarks.len);
    if (text.len)
        json_array_append_new(content,
                              json_pack("{ssso}", "type", "text", "text", text_to_json(&text)));
    json_array_extend(content, images);

    json_t *result = json_pack("{sosb}", "content", content, "isError", answer->failed);
    *answer = (struct answer){0};
    return result;
}
