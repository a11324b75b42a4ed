/*
 * The files that an address space may have mapped. munmap goes straight to the host, so the list
 * only grows, until it is checked against the host's own. That is done whenever the answer matters.
 */
#pragma once

#include "base/list.h"
#include "vfs/core/file.h"

struct node;
struct patches;
struct mm;

struct mapped_files {
    struct list files;
    uint64_t weight, weight_kept; /* now, and after the last check */
    nanos checked_at;             /* when that began */
    struct wait_queue checked;
};

MUST_CHECK int mapped_files_add(struct mapped_files *mapped, struct path path,
                                const struct backing *backing, const struct patches *patches,
                                bool shared);
MUST_CHECK int mapped_files_copy(struct mapped_files *copy, const struct mapped_files *mapped);
void mapped_files_release(struct mapped_files *mapped);

/*
 * The file behind a mapping that the host's /proc shows with this inode; borrowed, or NULL. For
 * rewritten code, turns the host's `offset` into the file's.
 */
struct path mapped_files_find(const struct mapped_files *mapped, dev_t host_dev, ino_t host_ino,
                              uint64_t *offset, bool *on_host);

/* Has one of them a name that contains `part`? */
bool mapped_files_have_name(const struct mapped_files *mapped, const char *part);

typedef bool node_test(const struct node *node, const void *context);
node_test node_is; /* the context */

/* With `shared`, only among the host's files that were mapped with MAP_SHARED. */
bool mapped_files_any(const struct mapped_files *mapped, bool shared, node_test *test,
                      const void *context);
/* Those of them that have been copied up are no longer so mapped. */
void mapped_files_unshare(struct mapped_files *mapped);

/*
 * Lets go of what is no longer mapped, in each mm that lists a file which passes the test. Returns
 * 0, or parks the current call.
 */
MUST_CHECK int mapped_files_check(node_test *test, const void *context);
/* The same wherever that would free memory. */
int mapped_files_reclaim(void);
/* Starts the same for one mm, if its list has doubled in weight. True if it has. */
bool mapped_files_check_grown(struct mm *mm);
