/* What a guest asks of an SSH agent. Pure functions. */
#pragma once

#include "abi/helpers/ssh.h"
#include "base/cursor.h"

/* The bytes after the next length, which has four. */
struct cursor ssh_string(struct cursor *from);

/* As SSH_DESCRIBE fails; or 0, with `out` empty unless a signature is asked for. */
MUST_CHECK int ssh_describe(struct cursor messages, struct ssh_signature *out);
