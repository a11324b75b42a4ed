/*
 * cordon-http: the only process of a run that has the secrets, and the key of the authority that
 * the guest trusts. It can open no socket and no file. cordon-net gives it both ends of each
 * connection whose requests must be read, and session.h says what becomes of those.
 */
#pragma once

#include "base/compiler.h"

/* Serves the orders of abi/helpers/http.h that come on stdin, from the event loop. */
MUST_CHECK int orders_listen(void);
