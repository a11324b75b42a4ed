/*
 * Which version of a host file the guest's own was made from. A commit needs that to tell whether
 * the host has changed the file meanwhile, and its bytes to merge the two.
 *
 * The guest knows the files that a share had when the sandbox started. Of a later version it knows
 * only once it has really read it: to open it, stat it or be given a lease does not count.
 *
 * `seen` is that version's stamp. Its contents are noted by path, since the host may replace
 * the file: when the guest changes it, and, as far as that is cheap, already when it opens it, in
 * case the host gets there first. They are a cache. Without them, a merge becomes a conflict.
 */
#pragma once

#include "vfs/writeback/writeback.h"

struct basis {
    uint64_t size, hash; /* the bytes' XXH3 */
    const char *bytes;   /* NULL unless they can be merged */
    bool in_use;         /* so it is not dropped to make room */
};

/* Each of these says what is happening to `entry`, which is a node's. */
void basis_on_admit(struct dentry *entry); /* it has just been found on the host */
void basis_on_open(struct dentry *entry);  /* to be read */
void basis_on_read(struct dentry *entry);
void basis_on_write(struct dentry *entry, bool appends); /* before its bytes change */
void basis_on_depart(struct dentry *entry);              /* before it leaves its place */
/* The host has taken it, and now has the version `now`; which differs from it, if it was `merged`.
 */
void basis_on_commit(struct dentry *entry, file_stamp now, bool merged);

/* A file's bytes and a NUL, to be freed; NULL if there are too many to merge. */
MUST_CHECK char *basis_read(struct node *node);
/* The guest's file now builds on the version `stamp`. Takes over its bytes. */
void basis_replace(const struct overlay *overlay, const char *origin, file_stamp stamp, char *bytes,
                   uint64_t size);

/* The guest has been given the host's present version, though not by a read. */
void basis_on_sight(struct node *node);
/* Would a read be news? Then it must come to the sentry. */
bool basis_awaits_read(const struct node *node);

/* What the version `seen` of the file with this origin held; or NULL. Borrowed. */
struct basis *basis_find(const struct overlay *overlay, const char *origin, file_stamp seen);
