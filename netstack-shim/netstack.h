/* What the rest of the sentry needs of the socket shim as a whole, whatever the family. */
#pragma once

#include "base/text.h"
#include "netstack-shim/core/socket.h"

/* `has_eth0` if anything may enter or leave. All but the events is set up on first use. */
void netstack_init(bool has_eth0);

/* `type` is without SOCK_NONBLOCK and SOCK_CLOEXEC. Each yields new references. */
MUST_CHECK int socket_create(int domain, int type, int protocol, struct socket **out);
MUST_CHECK int socket_create_pair(int domain, int type, int protocol, struct socket *out[2]);

MUST_CHECK int sockopt_set(struct socket *socket, int level, int name, guest_ptr value, int len);
/* Copies out at most `len` bytes, and returns the length to report. */
MUST_CHECK int sockopt_get(struct socket *socket, int level, int name, guest_ptr value, int len);

/* If standard stream `fd` is a socket of the host's, replaces `*file` with a guest's socket. */
MUST_CHECK int netstack_adopt_stdio(int fd, struct file **file);

/* The guest's /etc/resolv.conf and /etc/hosts. */
void netstack_resolv_conf(struct text *out);
void netstack_hosts(struct text *out, const char *hostname);

/* The files of /proc/net, numbered from 0. There is no name past the last. */
const char *netstack_file_name(int number);
void netstack_file_show(int number, struct text *out);
