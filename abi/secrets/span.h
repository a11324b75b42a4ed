/* Some bytes, which need not end in a NUL. Private to this folder. */
#pragma once

#include <ctype.h>
#include <string.h>

struct span {
    const char *start, *end;
};

static inline size_t span_len(struct span span)
{
    return span.end - span.start;
}
