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
    struct patch_image_header header;
};

/* Asks the warden about `file`, which may be NULL, if need be. 0, -ENOMEM, or parks the call. */
MUST_CHECK int patches_wait(struct file *file);

/* After that, in the same hold of the lock. Borrowed. NULL if the file keeps trapping. */
const struct patches *patches_find(struct file *file);
