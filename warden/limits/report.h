/* --report: one JSON object on how the run ended. */
#pragma once

#include "warden/limits/outcome.h"
#include "warden/services/link.h"

/* Takes over the file, or says that it is -errno and returns that. */
MUST_CHECK int report_start(int fd);
/* Counts something that policy refused, such as "connect example.com:443". */
PRINTF(1, 2) void report_denied(const char *format, ...);
/* Does nothing without report_start. On failure, says why and returns -errno. */
MUST_CHECK int report_write(const struct ending *ending);

extern const char *const outcome_names[];

void serve_unsupported(struct request *request);
