/*
 * Linked into a test build of the warden, and no other. With TEST_LANDLOCK=absent the host seems to
 * have no Landlock; with TEST_LANDLOCK=ineffective it seems to, but the sentry never enters it.
 * With TEST_GUEST=PID, that process seems to be in the sandbox's group.
 */
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "warden/confine/guests.h"

int __real_landlock_abi(void);
int __wrap_landlock_abi(void);
int __real_landlock_enter(int ruleset);
int __wrap_landlock_enter(int ruleset);
pid_t __real_getpgid(pid_t pid);
pid_t __wrap_getpgid(pid_t pid);

static bool landlock_is(const char *state)
{
    return !strcmp(getenv("TEST_LANDLOCK") ?: "", state);
}

pid_t __wrap_getpgid(pid_t pid)
{
    return pid == atol(getenv("TEST_GUEST") ?: "-1") ? guests_sentry() : __real_getpgid(pid);
}

int __wrap_landlock_abi(void)
{
    return landlock_is("absent") ? 0 : __real_landlock_abi();
}

int __wrap_landlock_enter(int ruleset)
{
    return landlock_is("ineffective") ? 0 : __real_landlock_enter(ruleset);
}
