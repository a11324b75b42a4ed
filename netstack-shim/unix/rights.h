/* Descriptors in flight (SCM_RIGHTS), and collecting the sockets that only hold each other. */
#pragma once

#include "base/cursor.h"
#include "netstack-shim/core/socket.h"

struct rights;

/* Adds the caller's files that `fds` lists to `*rights`, which may be NULL. */
MUST_CHECK int rights_add(struct rights **rights, struct cursor fds);
/* Installs as many of the files as the message has room for. */
void rights_receive(const struct rights *rights, struct message *message);
void rights_free(struct rights *rights); /* accepts NULL */

/* A Unix socket has closed, which may have left others unreachable. */
void rights_collect_soon(void);
