/* A guest's mappings. Only the host knows them all, so they are read from the warden's copy. */
#pragma once

#include "base/text.h"
#include "sentry/task/task.h"

struct mapping {
    uint64_t start, end, offset;
    char permissions[5];
    struct dentry *file; /* borrowed; NULL for anonymous memory */
    bool on_host;        /* it is of the host's file, rather than of a memfd */
    const char *label;   /* "[stack]" and the like, or "" */
    const char *details; /* the lines of smaps that follow it */
    size_t details_len;
};

struct host_maps {
    const struct process *process;
    struct text text;
    size_t offset;
    uint64_t heap_end;
};

/* `detailed` reads smaps. Release the reader even if this fails. */
MUST_CHECK int host_maps_open(struct host_maps *maps, const struct process *process, bool detailed);
/* The next mapping by address, leaving out cordon's own. False at the end. */
bool host_maps_next(struct host_maps *maps, struct mapping *mapping);
void host_maps_release(struct host_maps *maps);
#define AUTO_MAPS CLEANUP(host_maps_release)

/* As PROT_* bits. */
int mapping_protection(const struct mapping *mapping);

/* Is all of the range mapped? */
bool host_maps_cover(const struct process *process, uint64_t start, uint64_t end);
