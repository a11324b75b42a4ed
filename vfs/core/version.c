#include "vfs/core/version.h"

#include <string.h>

#include "base/hash.h"

/*
 * The first counter is for all paths, and the next for those through a share that the host may
 * change. The rest of the first half is for inodes, and the second half for names.
 */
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
    return 2 + hash % (COUNTER_COUNT / 4 - 1) * 2 + aspect;
}

struct version inode_version(const struct inode *inode, enum aspect aspect)
{
    return read_counter(counter_of(inode, aspect));
}

void inode_outdate(const struct inode *inode, enum aspect aspect)
{
    bump(counter_of(inode, aspect));
}

static uint32_t counter_of_name(const struct inode *dir, const char *name)
{
    return COUNTER_COUNT / 2 + hash_bytes(name, strlen(name), dir->ino) % (COUNTER_COUNT / 2);
}

void name_outdate(const struct inode *dir, const char *name)
{
    bump(counter_of_name(dir, name));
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

void trail_end(const struct inode *dir, const char *name, const struct inode *found)
{
    lookup_trail.ended = true;
    lookup_trail.spoiled |= !announces_changes(dir) || (found && !announces_changes(found));
    lookup_trail.versions[0] =
        read_counter(lookup_trail.through_share ? SHARED_PATHS_COUNTER : PATHS_COUNTER);
    /* Whatever takes a name from an inode changes that inode. */
    if (found || !S_ISDIR(dir->mode))
        lookup_trail.versions[1] = inode_version(found ?: dir, ASPECT_ATTRIBUTES);
    else
        lookup_trail.versions[1] = read_counter(counter_of_name(dir, name));
}
