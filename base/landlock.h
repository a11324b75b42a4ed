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

enum landlock_access {
    LANDLOCK_READ_FILE,
    LANDLOCK_RUN_FILE,
    LANDLOCK_LIST_TREE,
    LANDLOCK_READ_TREE,
    LANDLOCK_WRITE_TREE, /* all but running a file or driving a device */
};

/* A ruleset that refuses all that this version can refuse, or all but TCP. Or -errno. */
MUST_CHECK int landlock_ruleset(int abi, bool keeps_tcp);
/* For the file or the tree that `fd` is open on. 0 or -errno. */
MUST_CHECK int landlock_allow(int ruleset, int fd, enum landlock_access access);
/* Needs no_new_privs. 0 or -errno. */
MUST_CHECK int landlock_enter(int ruleset);
