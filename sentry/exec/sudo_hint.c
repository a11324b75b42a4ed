#include "sentry/exec/sudo_hint.h"

#include <string.h>

#include "abi/warden/client.h"
#include "vfs/core/caller.h"
#include "vfs/core/path.h"

static bool is_due;

void sudo_hint_enable(void)
{
    is_due = true;
    miss_observer = sudo_hint;
}

void sudo_hint(const char *path)
{
    const char *name = is_due ? strstr(path, "bin/su") : NULL;

    /* Root needs no help to run su, though it may have no sudo. */
    if (!name ||
        (strcmp(name, "bin/sudo") != 0 && (strcmp(name, "bin/su") != 0 || !caller->cred->uid)))
        return;
    is_due = false;
    warden_notice("the program looked for %s; --sudo would give it one that works", basename(name));
}
