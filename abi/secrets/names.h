/*
 * What a shared file's name says about whether it is a secret. The sentry withholds those, and the
 * warden leaves them as they are. For what its bytes say, see contents.h.
 */
#pragma once

#include "abi/secrets/glob.h"

/* The user's --hide and --show. */
struct secrets {
    struct globs hide, show;
};

enum secrecy {
    SECRECY_NONE, /* as of a share itself. A file is hidden if it holds a key */
    SECRECY_HIDDEN,
    SECRECY_SHOWN,
    SECRECY_PUBLIC, /* no secret, whatever it holds */

    /* Of a directory. */
    SECRECY_SYSTEM,    /* others' software, of which only tests and examples count as installed */
    SECRECY_INSTALLED, /* a dependency tree: its keys were published, but its dotfiles may be new */
    SECRECY_GIT,       /* a git directory */
    SECRECY_GIT_STORE, /* its objects or refs, which may have any name */
    SECRECY_GIT_LOGS,

    /* Of a file. */
    SECRECY_SOURCE,     /* hidden if it is a key, but not if it only quotes one */
    SECRECY_SUSPECT,    /* hidden unless it is a certificate or a public key */
    SECRECY_SETTINGS,   /* hidden if it has a password */
    SECRECY_GIT_CONFIG, /* these two are shown without their tokens */
    SECRECY_GIT_LOG,
};

/* Of a directory that the user has named, and so means to be read. */
enum secrecy secrecy_of_share(const char *host_path);
/* Of a file, given that of its directory. */
enum secrecy secrecy_of(const struct secrets *secrets, enum secrecy parent,
                        const struct shared_path *path, bool is_directory);
/* The same, whatever the user has asked. */
enum secrecy secrecy_by_default(enum secrecy parent, const struct shared_path *path,
                                bool is_directory);
