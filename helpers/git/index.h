/* What other jobs use of the job `repository`. */
#pragma once

#include <stddef.h>

struct bytes {
    char *data; /* with a NUL after it; or NULL if there is no such file */
    size_t len;
};

/* Comes before the process is confined, if it is to read an index. */
void index_prepare(void);
/* The host's index with the guest's changes to `base`, to be freed; or nothing on a conflict. */
struct bytes index_update(struct bytes base, struct bytes host, struct bytes guest);
