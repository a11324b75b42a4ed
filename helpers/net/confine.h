/* The wall round cordon-net. docs/security.md says what it leaves. */
#pragma once

#include "base/compiler.h"

/* `may_bind` is for a container. Returns 0 or -errno. */
MUST_CHECK int confine_to_network(bool may_bind);
