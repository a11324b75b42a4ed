/* What a descriptor, and the environment, say of a terminal on the host. */
#pragma once

#include "base/compiler.h"

/* Are both descriptors of one terminal? */
bool same_terminal(int a, int b);
/* A new, non-blocking descriptor of the terminal at `fd`, with this access mode. Or -errno. */
MUST_CHECK int reopen_terminal(int fd, int mode);

/* Do these keys include Ctrl-Z? No reply to a query looks like that. */
bool keys_suspend(const char *keys, size_t len);

/* Does it use another encoding than UTF-8? */
bool locale_is_eight_bit(void);
