/* The server name in a TLS ClientHello, as OpenSSL reads it. */
#pragma once

#include "helpers/net/claims.h"

/* The hello may be spread over any number of records. */
enum opening_kind tls_parse(const void *bytes, size_t len, struct claims *out);
