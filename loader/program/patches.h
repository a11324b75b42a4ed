/* The rewritten form of an executable file, whose syscall sites jump to the stub. */
#pragma once

#include "abi/stored/patch_image.h"
#include "vfs/core/file.h"

/*
 * Applies to the file's one executable segment, the pages [text_offset, text_offset + text_len).
 * If those are mapped at A, the trampolines must be mapped at A + trampoline_distance, which is
 * just below the object's first page.
 */
struct patches {
    struct backing image;
    uint64_t text_offset, text_len;
    int64_t trampoline_distance;
    uint64_t trampoline_offset, trampoline_len; /* in the image */
    size_t span_count;
    struct patch_span spans[PATCH_SPAN_MAX];
};

/* Borrowed until the next call. NULL if the file keeps trapping. */
const struct patches *patches_find(struct file *file);
