/* The sandbox's own certificate authority. Its key is made here, and never leaves this process. */
#pragma once

#include <openssl/ssl.h>

#include "base/text.h"

/* Makes it, and appends its certificate as PEM. */
MUST_CHECK bool authority_create(struct text *pem);
/* Has `tls` present a certificate for this name or address. */
MUST_CHECK bool authority_vouch(SSL *tls, const char *host);
