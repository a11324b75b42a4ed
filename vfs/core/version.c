#include "vfs/core/version.h"

/* One counter is for all paths, and one for those through a share that the host may change. */
#define PATHS_COUNTER        0
#define SHARED_PATHS_COUNTER 1

struct trail lookup_trail;

static uint32_t *shared;

void versions_init(uint32_t counters[COUNTER_COUNT])
{
    shared = counters;
}

bool versions_enabled(void)
{
    return shared;
}

static struct version read_counter(uint32_t counter)
{
    return (struct version){counter, shared ? LOAD_SHARED(shared[counter]) : 0};
}

/* A full fence, so that the change which follows is not seen before it. */
static void bump(uint32_t counter)
{
    if (shared)
        ADD_SHARED(shared[counter], 1);
}

/* By number, since a host file that is forgotten and looked up again is a new `struct inode`. */
static uint32_t counter_of(const struct inode *inode, enum aspect aspect)
{
    uint32_t hash = ((inode->ino ^ inode->dev << 40) * 0x9e3779b97f4a7c15) >> 32;
    return 2 + hash % (COUNTER_COUNT / 2 - 1) * 2 + aspect;
}

struct version inode_version(const struct inode *inode, enum aspect aspect)
{
    return read_counter(counter_of(inode, aspect));
}

bool inode_version_stands(const struct inode *inode, enum aspect aspect, struct version version)
{
    struct version now = inode_version(inode, aspect);
    return version.counter == now.counter && version.value == now.value;
}

void inode_outdate(const struct inode *inode, enum aspect aspect)
{
    bump(counter_of(inode, aspect));
}

void inode_outdate_both(const struct inode *inode)
{
    inode_outdate(inode, ASPECT_ATTRIBUTES);
    inode_outdate(inode, ASPECT_TERMS);
}

void inode_note_lock(struct inode *inode)
{
    if (!inode->ever_locked)
        inode_outdate(inode, ASPECT_TERMS);
    inode->ever_locked = true;
}

void paths_outdate(void)
{
    bump(PATHS_COUNTER);
    shared_paths_outdate();
}

void shared_paths_outdate(void)
{
    bump(SHARED_PATHS_COUNTER);
}

void versions_outdate_all(void)
{
    for (uint32_t counter = 0; counter < COUNTER_COUNT; counter++)
        bump(counter);
}

static bool announces_changes(const struct inode *inode)
{
    return inode->fs->versioned &&
           (S_ISREG(inode->mode) || S_ISDIR(inode->mode) || S_ISLNK(inode->mode));
}

void trail_end(const struct inode *dir, const struct inode *found)
{
    lookup_trail.ended = true;
    lookup_trail.spoiled |= !announces_changes(dir) || (found && !announces_changes(found));
    lookup_trail.versions[0] =
        read_counter(lookup_trail.through_share ? SHARED_PATHS_COUNTER : PATHS_COUNTER);
    /* Whatever takes a name from an inode changes that inode; whatever adds one, its directory. */
    lookup_trail.versions[1] = inode_version(found ?: dir, ASPECT_ATTRIBUTES);
}
