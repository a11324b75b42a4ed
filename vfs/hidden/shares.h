/*
 * The host's files and directories that the guest was given, and in which some files are hidden.
 * A file is known here by its path on the host, so it is judged alike by every route to it.
 */
#pragma once

#include <limits.h>

#include "abi/secrets/names.h"
#include "vfs/overlay/node.h"

struct share {
    struct list link;
    struct node *node; /* of its top */
    struct host_file *top;
    const struct secrets *secrets;
    const char *host_path, *guest_path; /* "" for the root */
    size_t len;                         /* of `host_path` */
    size_t root_len;                    /* the same, but 0 if a glob's "/" is the host's root */
    bool system;
};

extern struct list shares;

MUST_CHECK int shares_add(struct node *top, const struct host_mount *mount);
/* The innermost that holds this path of the host's, or NULL. */
const struct share *share_holding(const char *path);

struct host_path {
    const struct share *share;
    char *text; /* in `buffer` */
    size_t len;
    char buffer[2 * PATH_MAX];
};

/*
 * The path of `name` in the directory `file`, or if that is NULL of `file` itself.
 * 0, -ENAMETOOLONG, or -ENOENT if it is in none of these shares.
 */
MUST_CHECK int host_path_of(const struct host_file *file, const char *name, struct host_path *out);

/*
 * Has the host found a file under a name that is not the file's own, in more than its ASCII case?
 * Some file systems take "ENV~1" or ".env." for ".env", and a ligature for its letters.
 */
bool is_other_spelling(struct host_file *dir, const char *name);

/* What --hide and --show say of it, or of a directory above it: HIDDEN, SHOWN or NONE. */
enum secrecy secrecy_as_asked(const struct host_path *path, bool is_directory);
/* What its name says, given what its directory's did. */
enum secrecy secrecy_by_name(const struct host_path *path, enum secrecy parent, bool is_directory);
enum secrecy secrecy_of_top(const struct share *share);
/* Must this hidden directory stay open, for the sake of something in it that is shown? */
bool leads_to_shown(const struct host_path *path);
