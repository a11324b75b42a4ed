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

static struct handled everything(int abi)
{
    /* Rights are numbered as they came: 13 at first, then REFER, TRUNCATE and IOCTL_DEV. */
    int file_rights = 13 + (abi >= LANDLOCK_REFER) + (abi >= LANDLOCK_TRUNCATE) + (abi >= 5);

    return (struct handled){
        .files = ((uint64_t)1 << file_rights) - 1,
        .network = abi >= LANDLOCK_NETWORK ? TCP_BIND_AND_CONNECT : 0,
        .scopes = abi >= LANDLOCK_SCOPES ? ABSTRACT_SOCKETS_AND_SIGNALS : 0,
    };
}

static int ruleset_for(struct handled handled)
{
    int ruleset = (int)syscall(SYS_landlock_create_ruleset, &handled, sizeof handled, 0);

    return ruleset < 0 ? -errno : ruleset;
}

int landlock_ruleset(int abi)
{
    return ruleset_for(everything(abi));
}

int landlock_ruleset_but_tcp(int abi)
{
    struct handled handled = everything(abi);

    handled.network = 0;
    return ruleset_for(handled);
}

static int allow(int ruleset, int fd, uint64_t rights)
{
    struct landlock_path_beneath_attr rule = {
        .allowed_access = rights,
        .parent_fd = fd,
    };
    return syscall(SYS_landlock_add_rule, ruleset, LANDLOCK_RULE_PATH_BENEATH, &rule, 0) ? -errno
                                                                                         : 0;
}

int landlock_allow_reading(int ruleset, int fd, bool is_directory)
{
    return allow(ruleset, fd,
                 LANDLOCK_ACCESS_FS_READ_FILE | (is_directory ? LANDLOCK_ACCESS_FS_READ_DIR : 0));
}

int landlock_allow_running(int ruleset, int fd)
{
    return allow(ruleset, fd, LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_EXECUTE);
}

int landlock_allow_listing(int ruleset, int fd)
{
    return allow(ruleset, fd, LANDLOCK_ACCESS_FS_READ_DIR);
}

int landlock_allow_writing(int ruleset, int fd, int abi)
{
    uint64_t before_ioctl = everything(MIN(abi, LANDLOCK_TRUNCATE)).files;

    return allow(ruleset, fd, before_ioctl & ~LANDLOCK_ACCESS_FS_EXECUTE);
}

int landlock_enter(int ruleset)
{
    return syscall(SYS_landlock_restrict_self, ruleset, 0) ? -errno : 0;
}
