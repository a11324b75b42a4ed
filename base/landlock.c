#include "base/landlock.h"

#include <errno.h>
#include <linux/landlock.h>
#include <sys/syscall.h>
#include <unistd.h>

/* struct landlock_ruleset_attr as of ABI 6, which is newer than Debian 12's headers. */
struct handled {
    uint64_t files, network, scopes;
};

#define TCP_BIND_AND_CONNECT         3
#define ABSTRACT_SOCKETS_AND_SIGNALS 3

int landlock_abi(void)
{
    long abi = syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);
    return abi > 0 ? (int)abi : 0;
}

/* Rights are numbered as they came: 13 at first, then REFER, TRUNCATE and IOCTL_DEV. */
static uint64_t file_rights(int abi)
{
    int count = 13 + (abi >= LANDLOCK_REFER) + (abi >= LANDLOCK_TRUNCATE) + (abi >= 5);

    return ((uint64_t)1 << count) - 1;
}

int landlock_ruleset(int abi, bool keeps_tcp)
{
    const struct handled handled = {
        .files = file_rights(abi),
        .network = abi >= LANDLOCK_NETWORK && !keeps_tcp ? TCP_BIND_AND_CONNECT : 0,
        .scopes = abi >= LANDLOCK_SCOPES ? ABSTRACT_SOCKETS_AND_SIGNALS : 0,
    };
    int ruleset = (int)syscall(SYS_landlock_create_ruleset, &handled, sizeof handled, 0);

    return ruleset < 0 ? -errno : ruleset;
}

int landlock_allow(int ruleset, int fd, enum landlock_access access)
{
    static const uint64_t rights[] = {
        [LANDLOCK_READ_FILE] = LANDLOCK_ACCESS_FS_READ_FILE,
        [LANDLOCK_RUN_FILE] = LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_EXECUTE,
        [LANDLOCK_LIST_TREE] = LANDLOCK_ACCESS_FS_READ_DIR,
        [LANDLOCK_READ_TREE] = LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR,
        [LANDLOCK_WRITE_TREE] = ~LANDLOCK_ACCESS_FS_EXECUTE,
    };
    struct landlock_path_beneath_attr rule = {rights[access], fd};

    if (access == LANDLOCK_WRITE_TREE)
        rule.allowed_access &= file_rights(LANDLOCK_TRUNCATE) & file_rights(landlock_abi());
    return syscall(SYS_landlock_add_rule, ruleset, LANDLOCK_RULE_PATH_BENEATH, &rule, 0) ? -errno
                                                                                         : 0;
}

int landlock_enter(int ruleset)
{
    return syscall(SYS_landlock_restrict_self, ruleset, 0) ? -errno : 0;
}
