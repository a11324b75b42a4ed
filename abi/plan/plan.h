/* What a front end hands to the warden. It has been checked, and all that it names is open. */
#pragma once

#include <sched.h>

#include "abi/plan/view.h"
#include "abi/stored/pack.h"
#include "base/fields.h"

struct user {
    uid_t uid;
    gid_t gid;
    gid_t *groups; /* supplementary, in order */
    size_t group_count;
    const char *name, *home, *shell;
    const char *passwd, *group; /* the text of those files, for a sandbox without --rootfs */
};

struct limits {
    uint64_t memory, threads;
    cpu_set_t cpus;   /* where the sandbox may run */
    bool fewer_cpus;  /* than the caller may */
    double cpu_share; /* of one processor's time, if less than `cpus` would give; or 0 */
    nanos timeout, cpu_time;
    bool host_keeps_memory; /* the warden is in a cgroup that has that limit, or there is none */
    bool track_peak;
    int oom_score; /* the host's oom_score_adj for guests */
};

/* Where files go that outgrow memory. In a container, all zeroes. */
struct spill {
    uint64_t room; /* 0 if they go nowhere */
    int directory; /* otherwise */
    bool can_execute;
    /* For messages; each may be NULL. */
    const char *path, *limit, *obstacle;
};

/* Where a pack came from, so that it can be imported again if it turns out to be damaged. */
struct pack_source {
    const char *kind, *path, *choice; /* see abi/helpers/import.h */
    const char *file;                 /* `path` without the choice */
    int store;
};

struct published_port {
    int listener;
    uint32_t guest_port; /* as the id of ORDER_PUBLISH */
};

/* A sandbox as the options, the defaults and the host have settled it. */
struct plan {
    const struct options *options; /* the user's, completed from the image */
    const char *hostname;
    bool closed_stdio[3];
    struct user user;
    struct words env;
    const char *search_path; /* for the program */
    struct view view;
    struct text trusted, spare_roots; /* as in `struct launch` */
    struct limits limits;
    struct spill spill;
    const char *authority; /* the certificate that signs for intercepted hosts, as PEM; or NULL */
    struct pack_source packs[STACK_MAX];
    size_t pack_count;
    int listener;            /* of a live sandbox; non-blocking */
    const char *socket_path; /* by which that is removed at the end */
    /* Optional. After the run: the path and the option that would have shared it, or NULL. */
    const char *(*advise)(const struct plan *plan, const char *missed);
    /* Optional. A client's request with placeholders for secrets; good until the next call. */
    struct fields (*conceal)(struct fields request);
    struct text container; /* see abi/warden/container.h */

    int stdio[3]; /* what the sentry gets as 0, 1 and 2 */
    /* For --save-changes: the file's directory, or else a pipe or a device that is there already.
     */
    int layer_directory, layer_stream;
    const char *ssh_agent; /* the path of the caller's */
    struct published_port *ports;
    size_t port_count;
    /* What the warden passes on unread. */
    struct text launch;       /* to the sentry: abi/warden/launch.h */
    struct text commit_setup; /* to cordon-commit: COMMIT_SETUP */
    struct text net_setup;    /* to cordon-net: ORDER_SETUP */
    struct text proxy_setup;  /* and ORDER_PROXY, unless it is empty */
};
