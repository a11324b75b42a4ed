#include "vfs/core/freeze.h"

struct wait_queue filesystem_thawed;

static unsigned frozen_count;

void filesystem_freeze(struct filesystem *fs)
{
    fs->frozen = true;
    frozen_count++;
}

void filesystem_thaw(struct filesystem *fs)
{
    if (fs->thawing)
        fs->thawing();
    frozen_count -= fs->frozen;
    fs->frozen = false;
    wait_wake(&filesystem_thawed, WAIT_ANY);
}

bool filesystems_any_frozen(void)
{
    return frozen_count;
}
