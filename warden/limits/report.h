/* --report: one JSON object on how the run ended. */
#pragma once

#include "warden/plan/outcome.h"
#include "warden/services/service.h"

/* Opens the file now, so that a bad path fails before the run. Says why and returns -errno. */
MUST_CHECK int report_open(const char *path);
/* Counts something that policy refused, such as "connect example.com:443". */
PRINTF(1, 2) void report_denied(const char *format, ...);
/* Does nothing without report_open. On failure, says why and returns -errno. */
MUST_CHECK int report_write(const struct ending *ending);

const char *outcome_name(enum outcome outcome);

void serve_unsupported(struct request *request);
