/*
 * A copy of what is public in /etc: the files that every user may read, that are as a package
 * shipped them and that hold no secret; and the links to those and into /usr.
 *
 * It is a copy so that one descriptor shares it all, and so that the sentry has no way to the rest
 * of /etc. It is made when the host's packages have changed, and found by one stat otherwise.
 */
#pragma once

#include "base/compiler.h"

/*
 * Returns a descriptor of the copy and sets `path`, or -errno if there can be none. It lasts as
 * long as this process. `is_shared_anyway` takes a path in /etc, of a directory or a link that then
 * need not be copied.
 */
MUST_CHECK int etc_copy_open(bool (*is_shared_anyway)(const char *path), const char **path);
/* Has the copy, which may be -errno, this file of /etc as it is now? */
bool etc_copy_is_current(int copy, const char *path);
