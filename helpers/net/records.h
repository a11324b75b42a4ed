/* The MX, SRV and TXT records of allowed names, from the host's name servers. */
#pragma once

#include "abi/net/attempt.h"

/* Serves NET_RECORDS for a look-up that has not been judged. May set `*fd` to go with the reply. */
MUST_CHECK int records_start(const struct attempt *attempt, uint32_t type, int *fd);
