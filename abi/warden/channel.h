/* One message, and at most one descriptor, over a SOCK_SEQPACKET socket. */
#pragma once

#include "abi/warden/link.h"

/* A helper that takes jobs on a channel ends each with a message of this type, in order. */
#define JOB_DONE 0

/* `fd` is -1, or stays the caller's. `flags` are sendmsg's. 0 or -errno. */
MUST_CHECK int channel_send(int socket, const struct message_header *header, const void *payload,
                            size_t len, int fd, int flags);

/*
 * The payload's length, -EPIPE once the peer is gone, -EBADMSG for a message of the wrong size, or
 * another -errno. `*fd` is a descriptor that the caller owns, or -1.
 */
MUST_CHECK long channel_receive(int socket, struct message_header *header, void *payload,
                                size_t size, int *fd, int flags);
