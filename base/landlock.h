/* Landlock: a process gives up every right to files, TCP and signals but those that it lists. */
#pragma once

#include "base/compiler.h"

/* The ABI versions that brought each protection. */
enum {
    LANDLOCK_FILES = 1,
    LANDLOCK_REFER = 2,
    LANDLOCK_TRUNCATE = 3,
    LANDLOCK_NETWORK = 4,
    LANDLOCK_SCOPES = 6,
};

/* The host's version, or 0 if it has no Landlock. */
int landlock_abi(void);

/* A ruleset that refuses all that this version can refuse. Or -errno. */
MUST_CHECK int landlock_ruleset(int abi);
MUST_CHECK int landlock_ruleset_but_tcp(int abi);
/* Each allows one thing, for the file or the tree that `fd` is open on. 0 or -errno. */
MUST_CHECK int landlock_allow_reading(int ruleset, int fd, bool is_directory);
MUST_CHECK int landlock_allow_running(int ruleset, int fd);
MUST_CHECK int landlock_allow_listing(int ruleset, int fd);
/* All but running a file or driving a device. */
MUST_CHECK int landlock_allow_writing(int ruleset, int fd, int abi);
/* Needs no_new_privs. 0 or -errno. */
MUST_CHECK int landlock_enter(int ruleset);
