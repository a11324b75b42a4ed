/* The poll bits that a stream reports, and wakes its queue with, in pairs. */
#pragma once

#include <poll.h>

#define READABLE (POLLIN | POLLRDNORM)
#define WRITABLE (POLLOUT | POLLWRNORM)
/* Reported whether or not they were asked for. */
#define BROKEN (POLLERR | POLLHUP)
