/*
 * Engines reach a running container's files by joining its process's mount namespace, as `podman
 * cp` does. That process is the warden, so without more ado they would read and write the host's
 * files.
 */
#pragma once

#include "abi/plan/view.h"

/*
 * Moves the caller to a mount namespace that holds only the view's shares, each in its place. Its
 * root directory stays the host's, so paths mean to it what they did. On failure, says why.
 */
MUST_CHECK int facade_raise(const struct view *view);
