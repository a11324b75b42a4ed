/* Where live sandboxes listen. A `sandbox` is a name, or the path of a socket if it holds a slash.
 */
#pragma once

#include "abi/plan/plan.h"

/* The directory of names. */
const char *address_directory(void);
/* Opens it, having checked that it is the user's alone: -EPERM if not. */
MUST_CHECK int address_open_directory(bool create);
bool address_name_valid(const char *name);

/* A blocking socket, whose peer is the same user. -ECONNREFUSED if nothing listens there. */
MUST_CHECK int address_connect(const char *sandbox);

/* Gives the plan its socket, replacing one that a killed warden has left. On failure, says why. */
MUST_CHECK int address_listen(struct plan *plan);
/* Removes a socket that nothing listens on. */
void address_sweep(const char *sandbox);
