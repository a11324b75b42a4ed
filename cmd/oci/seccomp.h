/* `linux.seccomp`, as rules that the sentry applies to the guest's calls. */
#pragma once

#include "base/fields.h"
#include "cmd/oci/config.h"

/* In the order of `enum comparison`. */
extern const char *const seccomp_operator_names[];

/* On failure, says why. */
MUST_CHECK int seccomp_read(json_t *profile, struct text *attributes);
