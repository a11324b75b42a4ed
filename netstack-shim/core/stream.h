/*
 * The connection behind TCP and Unix stream sockets: two peers, each of which writes straight into
 * the other's ring. What a close or a failed write means is left to the family.
 */
#pragma once

#include "netstack-shim/core/socket.h"

/* Connects two sockets. Also serves the Unix types that leave their rings unused. */
void stream_join(struct socket *a, struct socket *b);
/* Parts `socket` from its peer, which it returns, or NULL. */
struct socket *stream_part(struct socket *socket);
/* Sizes both rings from the buffer options. */
void stream_resize(struct socket *socket);
void stream_shut(struct socket *socket, unsigned directions);

/* The position of the next byte to arrive. */
uint64_t stream_end(struct socket *socket);

/* Needs a peer. The count, -EAGAIN, -EFAULT or -ENOMEM. */
MUST_CHECK long stream_send(struct socket *socket, struct message *message);
/* At most `max` bytes; without any, the socket's error, the end of the file, or -EAGAIN. */
MUST_CHECK long stream_receive(struct socket *socket, struct message *message, size_t max);

unsigned stream_poll(struct socket *socket);
long stream_queued(struct socket *socket, bool incoming);
bool stream_at_mark(struct socket *socket);
