/* REQUEST_SPILL: the unnamed files on the host's disk that hold what outgrows memory. */
#pragma once

#include "abi/warden/link.h"

enum spill_step {
    SPILL_OPEN,    /* the step alone. Replies with a new, empty file */
    SPILL_RESERVE, /* struct spill_range: allocates it, and leaves the file's size alone */
};

struct spill_range {
    uint32_t step;
    uint32_t file; /* they are numbered from 0, in the order of their opening */
    uint64_t offset, len;
};
