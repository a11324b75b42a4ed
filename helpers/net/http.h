/* The hosts that an HTTP/1 request names, as http-parser reads them. */
#pragma once

#include "helpers/net/claims.h"

/* A server believes an absolute target over Host. False if it is one, and malformed. */
MUST_CHECK bool http_parse_target(const char *target, struct claims *out);
/* The bytes after the request line. If they are `final`, a Host will do without the blank line. */
enum opening_kind http_parse_headers(const char *bytes, size_t len, bool final, struct claims *out);
