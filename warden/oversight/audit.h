/* --audit: one JSON object a line. docs/oversight.md lists the events. */
#pragma once

#include <jansson.h>

#include "warden/limits/outcome.h"

/* Takes over the log, or says that it is -errno. On failure, says why. */
MUST_CHECK int audit_start(int fd);
/* `failed` must stop the guests at once: nothing may happen off the record. */
extern void (*audit_failed)(const char *why);
/* A line was lost, so the run is ending and the warden must do nothing more for it. */
bool audit_has_failed(void);

/* Takes over `fields`, an object. */
void audit_write(const char *event, json_t *fields);
void audit_refusal(json_t *fields, const char *reason);
/* The last line. Fails if any has been lost. */
MUST_CHECK int audit_close(const struct ending *ending);

/* Any bytes as a string. If they are not UTF-8, each past ASCII is U+FFFD and two hex digits. */
json_t *json_from_bytes(const char *bytes, size_t len);
json_t *json_from_text(const char *text);
