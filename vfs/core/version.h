/*
 * The shared counters that leases and memos depend on (abi/guest/lease.h). Whatever changes an
 * inode says so here first, which revokes what guests were told of it.
 */
#pragma once

#include "abi/guest/lease.h"
#include "vfs/core/dentry.h"

/* Until this is called there are no leases or memos, and nothing here does anything. */
void versions_init(uint32_t counters[COUNTER_COUNT]);
bool versions_enabled(void);

enum aspect {
    ASPECT_ATTRIBUTES, /* what stat gives, and a directory's names */
    ASPECT_TERMS,      /* where a file's bytes are, and who must hear of its use */
};

struct version inode_version(const struct inode *inode, enum aspect aspect);
bool inode_version_stands(const struct inode *inode, enum aspect aspect, struct version version);
void inode_outdate(const struct inode *inode, enum aspect aspect);
void inode_outdate_both(const struct inode *inode);
void inode_note_lock(struct inode *inode);
/* A directory or a symbolic link has moved or gone, or fewer may now search it. */
void paths_outdate(void);
void shared_paths_outdate(void); /* only those whose trail went through a share */
void versions_outdate_all(void);

/* What the answer of the last path resolution depends on. */
struct trail {
    bool ended, spoiled;
    bool through_share; /* that the host may change */
    struct version versions[2];
};

extern struct trail lookup_trail;

/* A resolution stopped in `dir`, having found `found` or nothing. */
void trail_end(const struct inode *dir, const struct inode *found);
