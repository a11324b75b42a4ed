/* Leases on connected stream sockets within the sandbox, while nothing about them is unusual. */
#pragma once

#include "netstack-shim/core/socket.h"
#include "vfs/core/lease.h"

/* The `lease` operation of a socket's file. */
void socket_lease(struct file *file, off_t reached);

/* Comes with any change of a socket's state or options. */
void socket_recall(struct socket *socket);
