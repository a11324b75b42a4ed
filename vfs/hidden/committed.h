/* What git has committed in a share. A confined helper reads it: see abi/warden/hidden.h. */
#pragma once

#include <sys/uio.h>

#include "abi/warden/hidden.h"
#include "vfs/host/host.h"

struct committed {
    enum committed_kind kind;
    char *bytes; /* of a file; owned */
    size_t size;
    bool unchanged; /* the working copy is the same */
};

/*
 * Each returns 0 or parks the call. Whatever goes wrong, `out`, which starts as zeroes, is left as
 * COMMITTED_NOTHING. This one starts no helper outside a repository.
 *
 * Lookups, listings and opens may park. Two kinds of caller cannot, and sleep with the lock held,
 * until the helper has been silent for ten seconds and is given up for good. One has no call to
 * park: a client's operation, the start of a first program, a change set, or the scan for inotify.
 * The other is half way through a change that cannot be made twice: removing or moving a file or a
 * tree whose secrets no lookup has met yet.
 */
MUST_CHECK int committed_at(const struct host_file *file, bool may_park, struct committed *out);
/* Merges three of git's indexes: the base, the host's and the guest's. Nothing on a conflict. */
MUST_CHECK int committed_update_index(const struct iovec files[3], struct committed *out);
