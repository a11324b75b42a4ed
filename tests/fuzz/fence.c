/*
 * Confines the process that fuzzes the warden, in case that finds a way round a fake. It can then
 * make no socket but a pair, signal no other process, and write only in the fuzzers' own folder.
 */
#include <fcntl.h>
#include <linux/landlock.h>
#include <seccomp.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tests/fuzz/fuzz.h"

#define CHANGING_FILES                                                                             \
    (LANDLOCK_ACCESS_FS_WRITE_FILE |                                                               \
     (2 * LANDLOCK_ACCESS_FS_MAKE_SYM - LANDLOCK_ACCESS_FS_REMOVE_DIR))

static void allow(int ruleset, const char *path, uint64_t access)
{
    struct landlock_path_beneath_attr rule = {access, open(path, O_PATH)};
    REQUIRE(syscall(SYS_landlock_add_rule, ruleset, LANDLOCK_RULE_PATH_BENEATH, &rule, 0) == 0);
    close(rule.parent_fd);
}

static void fence_files(void)
{
    long abi = syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);
    struct landlock_ruleset_attr handled = {CHANGING_FILES |
                                            (abi > 1 ? LANDLOCK_ACCESS_FS_REFER : 0)};
    int ruleset = (int)syscall(SYS_landlock_create_ruleset, &handled, sizeof handled, 0);
    REQUIRE(ruleset >= 0);
    allow(ruleset, getenv("FUZZ_BUILD") ?: "..", handled.handled_access_fs);
    allow(ruleset, "/dev/null", LANDLOCK_ACCESS_FS_WRITE_FILE);
    allow(ruleset, "/dev/ptmx", LANDLOCK_ACCESS_FS_WRITE_FILE);
    allow(ruleset, "/dev/pts", LANDLOCK_ACCESS_FS_WRITE_FILE);
    REQUIRE(syscall(SYS_landlock_restrict_self, ruleset, 0) == 0);
    close(ruleset);
}

static void fence_calls(void)
{
    static const int refused[] = {SYS_socket, SYS_connect, SYS_bind, SYS_kill, SYS_pidfd_open};
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    for (size_t i = 0; i < ARRAY_SIZE(refused); i++)
        REQUIRE(seccomp_rule_add(filter, SCMP_ACT_KILL_PROCESS, refused[i], 0) == 0);
    REQUIRE(seccomp_load(filter) == 0);
    seccomp_release(filter);
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    REQUIRE(chdir(getenv("FUZZ_ROOT") ?: "") == 0); /* ./dev fuzz makes that */
    fence_calls();
    fence_files();
    return 0;
}
