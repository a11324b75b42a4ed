/*
 * A secret's other names: what a symbolic link with a secret's name leads to, and the other names
 * of a hidden file that has several.
 *
 * Nothing in such a file says so, and the guest may come to it first. So before it first reads or
 * lists anything of the user's, the shares are searched, breadth first and within a bound. Links
 * that the search did not reach count from when the guest meets them.
 */
#pragma once

#include "vfs/hidden/shares.h"

/* How sure it is that a file is a secret, from the least. */
enum alias {
    ALIAS_NONE,
    ALIAS_SUSPECT,
    ALIAS_HIDDEN,
    ALIAS_ASKED, /* by --hide */
};

/* Changes whenever one is found. */
extern uint64_t aliases_found;

/*
 * Each of these returns 0, -ENOMEM or -ENFILE. This one searches the user's shares, or unless
 * `thoroughly` only their top, and never the same part twice.
 */
MUST_CHECK int aliases_search(bool thoroughly);
/* The system directories are too large for that, so this searches only around one of their files.
 */
MUST_CHECK int aliases_search_around(struct host_file *file);
/* `file` has been met under a name that says this much. */
MUST_CHECK int aliases_note(struct host_file *file, bool hard_linked, enum alias alias);

enum alias alias_by_path(const struct host_path *path);
enum alias alias_by_number(dev_t dev, ino_t ino);
enum alias alias_for(enum secrecy asked, enum secrecy by_name);
