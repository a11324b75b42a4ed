/* The secrets, and how one takes the place of its placeholder in a header. */
#pragma once

#include "base/fields.h"

/* The fields of HTTP_SECRETS, which must last. Each secret is then scrubbed too. */
void vault_load(struct fields fields);

/*
 * `allowed` has a bit for each --secret. Returns those whose placeholders are in `value`, as it
 * stands or within Basic authentication. If there are any, `out` has the value with the secrets.
 */
uint64_t vault_reveal(const char *value, uint64_t allowed, struct text *out);
