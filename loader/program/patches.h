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

/*
 * Asks the warden about `file`, which may be NULL, if need be. False until the answer has come:
 * call it again, with the same `*since`, after `patches_answered` is woken. That is 0 at first.
 */
MUST_CHECK bool patches_prepare(struct file *file, uint64_t *since);
extern struct wait_queue patches_answered;
/* The same for a handler. 0, -EWAIT_UNINTERRUPTIBLE or -ENOMEM. */
MUST_CHECK int patches_wait(struct file *file);

/* After either, in the same hold of the lock. Borrowed. NULL if the file keeps trapping. */
const struct patches *patches_find(struct file *file);
