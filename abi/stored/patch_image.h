/*
 * What cordon-rewrite writes: this header, alone in its page, and then whole pages of trampolines
 * and of text. The fields mean what they do in patches.h. Other bytes may follow the last page.
 */
#pragma once

#include "base/compiler.h"

#define PATCH_IMAGE_MAGIC 0x316e6f64726f637f /* "\177cordon1" */
#define PATCH_SPAN_MAX    8

/* Whole pages of the image that stand in for pages of the file. */
struct patch_span {
    uint64_t file_offset, image_offset, len;
};

struct patch_image_header {
    uint64_t magic;
    uint64_t text_offset, text_len;
    int64_t trampoline_distance;
    uint64_t trampoline_offset, trampoline_len;
    uint64_t span_count;
    struct patch_span spans[PATCH_SPAN_MAX]; /* in rising order */
};
