/* Checks the files of the packs against their seals (abi/stored/pack_seal.h), as each is first
 * opened. */
#pragma once

#include "abi/stored/pack.h"

/* For each pack of the stack, lowest first, once it is mapped. 0 or -errno. */
MUST_CHECK int pack_check_add(struct pack *pack, int directory);

/* Is `fd` the regular file at `place`, undamaged? */
bool pack_check_file(const struct stack_place *place, int fd);
/*
 * Has the warden try to import its pack again. 0 once it has; until then it parks the call. What
 * acts for no call (boot, a client's operation, a change set) has nothing to park, and sleeps.
 */
MUST_CHECK int pack_check_mend(const struct stack_place *place);
