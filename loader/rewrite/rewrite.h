/* Turns a file's syscall sites into jumps. A pure function of hostile bytes. */
#pragma once

#include "abi/stored/patch_image.h"

struct rewritten {
    uint8_t *image; /* as patch_image.h lays it out; free it. NULL if the file keeps trapping */
    size_t len;
    size_t site_count; /* how many jump now */
};

/* Returns 0, whether or not anything could be rewritten, or -ENOMEM. */
MUST_CHECK int rewrite(const void *file, size_t len, struct rewritten *out);
