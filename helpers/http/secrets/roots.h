/* The authorities that the host trusts, by which servers are verified. */
#pragma once

#include <openssl/ssl.h>

/* Adds each certificate in a bundle of PEM. */
void roots_add(const char *pem);
/* Has connections of `context` fail unless one of them vouches for the server. */
void roots_require(SSL_CTX *context);
