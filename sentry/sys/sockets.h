/* What the socket handlers share. */
#pragma once

#include "netstack-shim/netstack.h"
#include "sentry/sys/syscall.h"

/* The socket at `fd`, pinned for the length of the call. -EBADF or -ENOTSOCK. */
MUST_CHECK int socket_at(struct task *t, int fd, struct socket **out);

MUST_CHECK int address_copy_in(struct address *address, guest_ptr from, int len);
/* Copies as much as `*len_at` has room for, and sets that to the whole length. */
MUST_CHECK int address_copy_out(const struct address *address, guest_ptr to, guest_ptr len_at);
