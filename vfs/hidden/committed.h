/* What git has committed at a path of a share. A confined helper reads it: see hidden_protocol.h.
 */
#pragma once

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
