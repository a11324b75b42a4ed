/* Telling TLS and HTTP from other protocols, by the first bytes that a client sends. */
#pragma once

#include "helpers/net/claims.h"

/*
 * `len` is at most OPENING_MAX. `last` means that the stream ends here. The result is final if that
 * is so, or if `len` is OPENING_MAX. Other protocols are complete, with no claims.
 */
enum opening_kind opening_parse(const void *bytes, size_t len, bool last, struct claims *out);
