/*
 * cordon-net: all that a sandbox does on the host's network. It obeys the warden, and believes
 * nothing in a request from the sentry, which only says what to judge.
 *
 * One thread runs the event loop. A request is admitted by check.c. dial.c resolves its name and
 * connects. connection.c holds the client's first bytes until opening.c has found the server's name
 * in them, and then hands the socket over; where it must not, relay.c and datagrams.c copy for it.
 */
#pragma once

#include "base/compiler.h"

/* Serves the orders that come on `channel`, from the event loop. `shared` is for a container. */
MUST_CHECK int orders_start(int channel, bool shared);
