/* What git has committed at a path of a share. A confined helper reads it: see hidden_protocol.h.
 */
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

/* Whatever goes wrong, the answer is COMMITTED_NOTHING. Starts no helper outside a repository. */
struct committed committed_at(const struct host_file *file);
/* Merges three of git's indexes: the base, the host's and the guest's. The same on a conflict. */
struct committed committed_update_index(const struct iovec files[3]);
