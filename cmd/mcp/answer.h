/* What a tool gives the model: text that is cut to fit its context, and a few images. */
#pragma once

#include <jansson.h>

#include "base/text.h"

#define ANSWER_TEXT_MAX  ((size_t)30000)
#define ANSWER_IMAGE_MAX (4 * MIB) /* in base64 */

#define SANDBOX_ENDED "the sandbox has ended, and only the user can start another"

/* The first and the last bytes of any amount of output. All zeroes is empty. */
struct excerpt {
    struct text head, tail;
    uint64_t total;
};

void excerpt_add(struct excerpt *excerpt, const char *bytes, size_t len);

/* All zeroes is empty. */
struct answer {
    struct excerpt output;
    struct text remarks; /* lines of ours, after the output */
    json_t *images;
    size_t image_bytes; /* of them all, in base64 */
    bool failed;
};

/* Each adds a line in brackets. answer_fail also marks the answer as an error. */
PRINTF(2, 3) void answer_remark(struct answer *answer, const char *format, ...);
PRINTF(2, 3) void answer_fail(struct answer *answer, const char *format, ...);
/* One that is too large, one too many, or not in base64, gets a remark instead. */
void answer_image(struct answer *answer, const char *mime_type, const char *base64, size_t len);

/* The result of `tools/call`. Empties the answer. */
json_t *answer_finish(struct answer *answer);

/* The most of `len` bytes that does not end within a character, if `bytes[len]` comes next. */
size_t whole_characters(const char *bytes, size_t len);
