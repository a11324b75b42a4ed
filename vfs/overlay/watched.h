/*
 * What the watchers of a file or a directory in a share have been told of it, and telling them the
 * rest. For host_events.c, which decides when.
 */
#pragma once

#include "vfs/host/watch.h"
#include "vfs/overlay/node.h"

/* What of a file an event would tell of. */
struct look {
    ino_t ino;
    mode_t mode;
    uid_t uid;
    gid_t gid;
    off_t size;
    nanos mtime;
};

struct watched {
    struct dentry *dentry; /* held */
    struct look look;
    bool gone;
    struct list names; /* that a listing would show, by the events so far */
    struct hash_table by_name;

    /* host_events.c's. */
    struct host_watcher own, from_above;
    struct list of_all;
    struct list link; /* on the list of those to look at, now or in turn */
    nanos due;
    bool may_have_missed;
};

/* Takes a name in it, or with NULL itself, as it is now for no news. */
void watched_note(struct watched *watched, const char *name);
void watched_forget_names(struct watched *watched);

/* Reports an event of the host's, if it is true of what the guest sees. */
void watched_relay(struct watched *watched, const char *name, uint32_t mask, uint32_t cookie);
/* The host has removed a name that was its own. Ends the watches, if it has no other. */
void watched_relay_removal(struct watched *watched);

/*
 * For when the host's events cannot be had, or believed. Each looks, as the guest would, and makes
 * up the events that would account for the difference: in one name, or with NULL in the file
 * itself; or in that and all its names.
 */
void watched_compare(struct watched *watched, const char *name);
void watched_compare_all(struct watched *watched, bool reporting);
