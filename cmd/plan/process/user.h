/* Who the guest is, and the accounts that it sees. */
#pragma once

#include "abi/plan/plan.h"

/* Looks -u, or the caller, up in the root's own files. On failure, says why and returns -errno. */
MUST_CHECK int user_choose(struct user *user, const struct options *options);
