/* What the file system and the sockets know of the thread whose call they are serving. */
#pragma once

#include <signal.h>
#include <sys/types.h>

#include "vfs/core/file.h"

/* Virtual credentials. Shared, so never changed in place: copy, edit, install. */
struct cred {
    unsigned refs;
    uid_t uid, euid, suid, fsuid;
    gid_t gid, egid, sgid, fsgid;
    uint64_t cap_effective, cap_permitted, cap_inheritable, cap_bounding, cap_ambient;
    unsigned securebits;
    size_t group_count;
    gid_t groups[];
};

/* Root gets the capabilities that Docker grants by default. */
MUST_CHECK struct cred *cred_new(uid_t uid, gid_t gid);
struct launch;
/* The sandbox's user. */
MUST_CHECK struct cred *cred_from_launch(const struct launch *launch);
/* A private copy with room for `group_count` groups; those that fit are kept. */
MUST_CHECK struct cred *cred_copy(const struct cred *cred, size_t group_count);
struct cred *cred_get(struct cred *cred);
void cred_put(struct cred *cred);
bool cred_capable(const struct cred *cred, int capability);
bool cred_in_group(const struct cred *cred, gid_t gid); /* fsgid, or a supplementary group */

/* What CLONE_FS shares. */
struct fs_context {
    unsigned refs;
    struct path root, cwd;
    mode_t umask;
};

MUST_CHECK struct fs_context *fs_context_copy(const struct fs_context *fs);
/* The only way to change a context's `root` or `cwd`, which is `place`. */
void fs_context_set(struct path *place, struct path dir);
void fs_context_put(struct fs_context *fs);

/* A process's place in job control. */
struct job_ids {
    pid_t pid, pgid, sid;
    bool has_terminal; /* its session's terminal, if there is one, controls it */
};

struct caller {
    struct cred *cred;
    struct fs_context *fs;
    struct fd_table *fds;
    struct job_ids *ids;
};

/* NULL in timers and host events. */
extern struct caller *caller;

/* What the code below the sentry needs of processes. The sentry fills this in at start. */
struct process_hooks {
    void (*signal_caller)(int signal); /* SIGPIPE, SIGXFSZ */
    /* `who` is a pid, or minus a process group. `info` needs si_signo and si_code. */
    void (*signal)(pid_t who, const siginfo_t *info);
    void (*signal_thread)(pid_t tid, const siginfo_t *info);
    bool (*caller_shuns)(int signal); /* blocks or ignores it */
    bool (*group_orphaned)(pid_t pgid);
    pid_t (*group_session)(pid_t pgid);          /* -ESRCH if there is no such group */
    int (*remap_to_copy)(struct dentry *dentry); /* see sentry/mm/remap.h */
    uint64_t (*caller_limit)(int resource);      /* the soft RLIMIT_* */
};

extern struct process_hooks process_hooks;
