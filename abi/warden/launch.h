/*
 * What the warden tells the sentry to run, in the memfd at SENTRY_FD_LAUNCH: a `struct launch`, its
 * entries, and the strings that both refer to. The sentry trusts it.
 */
#pragma once

#include <sys/types.h>

#include "abi/stored/changes.h"

/* Where a string begins, counted from the first. */
typedef uint32_t launch_string;

/* Strings laid end to end, each with its NUL. */
struct launch_list {
    launch_string first;
    uint32_t len, count;
};

enum entry_kind {
    ENTRY_HOST,      /* mount `fd` */
    ENTRY_MEMORY,    /* mount an empty file system of `mode` and `size` */
    ENTRY_DIRECTORY, /* of `mode`, `uid` and `gid` */
    ENTRY_SYMLINK,   /* to `text` */
    ENTRY_TEXT,      /* a file that holds `text`, of `mode` and `size` unless they are 0 */
    ENTRY_PACK,      /* lay the pack in `fd` over the root; these act before all others */
};

/* One step in building the guest's tree. The first mounts the root. */
struct launch_entry {
    enum entry_kind kind;
    launch_string path, text;
    int fd;
    mode_t mode;
    uint64_t size;
    bool graft;    /* an ENTRY_HOST that is part of the root, rather than a mount */
    bool replaces; /* an ENTRY_DIRECTORY that is empty, whatever was there */
    bool is_copy;  /* a graft of root's files that the caller owns; it is the second entry */
    bool stacked;  /* it is part of the root, so packs lie over it */
    bool read_only, public_only; /* these and the ids are as in `struct host_mount` */
    uid_t host_uid, uid;
    gid_t host_gid, gid;
    enum keeping keeping; /* of a mount */
    /* An ENTRY_HOST with hidden and held-back files. `text` is then its host path. */
    bool guarded;
    bool system;  /* one of the system's, with hidden files; likewise */
    bool is_home; /* an ENTRY_HOST for --home, which other runs may be writing through too */
};

static inline bool entry_has_fd(const struct launch_entry *entry)
{
    return entry->kind == ENTRY_HOST || entry->kind == ENTRY_PACK;
}

struct launch {
    bool fast_paths, rewrite, trace, stats;
    bool closed_stdio[3]; /* the caller had it closed, and the sentry has a placeholder */
    bool audit, sudo;
    bool ssh_agent;
    bool network; /* something may enter or leave */
    unsigned cpus;
    uint64_t memory, disk, threads, max_output, io_rate; /* 0: no limit */
    uint64_t spill_room;                                 /* 0: nothing spills */
    bool spill_can_execute;
    /* For telling the user which limit a file has met: see struct limit_names. */
    launch_string memory_name, disk_name, spill_path, spill_obstacle;

    uid_t uid;
    gid_t gid;
    mode_t umask;
    launch_string groups; /* no string, but the bytes of `group_count` ids, in order */
    uint32_t group_count;
    launch_string hostname, workdir;
    launch_string program; /* searched for in `search_path` if it has no slash */
    launch_string search_path;
    launch_string caller_directory; /* if it is not shared, and otherwise empty */
    launch_string trusted;          /* PEM that is added to the guest's trust stores; or empty */
    launch_string spare_roots;      /* the host's, for a root that has none */
    struct launch_list setup;
    struct launch_list argv, envp; /* a live sandbox has no argv */
    struct launch_list container;  /* see container.h; empty for any other sandbox */
    struct launch_list hide, show;
    struct launch_list command_rules; /* those of --deny-exec, and then those of --ask-exec */

    uint32_t entry_count;
    struct launch_entry entries[];
};

static inline const char *launch_text(const struct launch *launch, launch_string string)
{
    return (const char *)&launch->entries[launch->entry_count] + string;
}
