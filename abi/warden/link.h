/*
 * Messages between the sentry and the warden, over two SOCK_SEQPACKET pairs.
 *
 * The sentry asks on the request channel. The reply comes back on that, or if the request's `id`
 * has REPLY_AS_EVENT set, as an EVENT_REPLY. On the event channel the warden also speaks unasked.
 * It assumes that the sentry is hostile: warden/monitor.c lists what may be asked, and when.
 */
#pragma once

#include <sys/types.h>

#include "base/compiler.h"

/* The descriptors that the sentry starts with, beside the guest's 0, 1 and 2. */
enum {
    SENTRY_FD_REQUESTS = 3,
    SENTRY_FD_EVENTS,
    SENTRY_FD_STUB,   /* the stub's executable */
    SENTRY_FD_LAUNCH, /* see launch.h */
    SENTRY_FD_FIRST_FREE
};

#define MESSAGE_PAYLOAD_MAX ((size_t)64 * 1024)

#define REPLY_AS_EVENT ((uint64_t)1 << 63)
#define REPLY_AWAITED  ((uint64_t)1 << 62) /* on the request channel */

struct message_header {
    uint32_t type;
    int32_t status; /* in a reply or an event: 0 or -errno */
    uint64_t id;    /* pairs an event with the slow request that it ends */
};

enum request_type {
    REQUEST_NOTICE,    /* text for the user; no reply */
    REQUEST_TRACE,     /* lines of --trace or --stats; no reply */
    REQUEST_EXIT,      /* struct exit_request; no reply */
    REQUEST_KILL,      /* pid_t: SIGKILL this host process, if it is a guest; no reply */
    REQUEST_RECOUNT,   /* pid_t[]: if any, kill all other guests. Replies with uint32_t threads */
    REQUEST_PROC_FILE, /* struct proc_file_request. Replies with a memfd that holds a copy */
    REQUEST_REWRITE,   /* carries an ELF file. Replies with its image, and a struct rewrite_reply */
    REQUEST_STDIO,     /* see stdio.h */
    REQUEST_TERMINAL,  /* see terminal.h */
    REQUEST_NET,       /* see net.h */
    REQUEST_MISSED,    /* what the guest did not find: absolute, or from the caller's directory; no
                          reply */
    REQUEST_UNSUPPORTED,   /* struct unsupported_request; no reply */
    REQUEST_MEMORY_LIMITS, /* struct memory_limits_request */
    REQUEST_LIVE,          /* see live.h */
    REQUEST_OVERSIGHT,     /* see oversight.h */
    REQUEST_MEMFD_READER,  /* carries a memfd or a spill file. Replies with it, read-only */
    REQUEST_CHANGES,       /* see abi/stored/changes.h */
    REQUEST_OOM,           /* see oom.h */
    REQUEST_THAWED_TIME,   /* replies with nanos, on a clock that stands while guests are stopped */
    REQUEST_MEND_PACK,     /* uint32_t: this level of the stack has a damaged file */
    REQUEST_WITHHELD,      /* the host's path of a hidden file that was asked for; no reply */
    REQUEST_HIDDEN, /* the host's path of a file that the guest does not see as it is; no reply */
    REQUEST_COMMITTED, /* see hidden.h */
    REQUEST_SSH,       /* see ssh.h */
    REQUEST_RUNNING,   /* booting is over, and guests are about to run; no reply */
    REQUEST_ENDING,    /* the changes have been sent, and only last words follow; no reply */
    REQUEST_WATCH,     /* see watch.h */
    REQUEST_SPILL,     /* see spill.h */
    REQUEST_TYPE_COUNT
};

enum event_type {
    EVENT_SIGNAL,    /* int: pass this signal to the first process; if negated, to its group */
    EVENT_FINISH,    /* the run is being ended: send what is left to report, then REQUEST_EXIT */
    EVENT_TERMINAL,  /* see terminal.h */
    EVENT_NET,       /* see net.h */
    EVENT_LIVE,      /* see live.h */
    EVENT_OVERSIGHT, /* see oversight.h */
    EVENT_CHANGES,   /* see abi/stored/changes.h */
    EVENT_RECLAIM,   /* memory has run out: free what nothing uses, then say OOM_RELEASED */
    EVENT_REPLY,     /* to the request with this `id` */
    EVENT_TYPE_COUNT
};

struct rewrite_reply {
    uint8_t provisional; /* the file could change without stat showing it, so ask each time */
};

enum proc_file {
    PROC_FILE_MAPS,
    PROC_FILE_SMAPS,
    PROC_FILE_STATM,
    PROC_FILE_STATUS,
    PROC_FILE_STAT,
    PROC_FILE_SCHEDSTAT,
    PROC_FILE_COUNT
};

/* Ids are the host's, as the sentry sees them. `tid` is 0 for the whole process. */
struct proc_file_request {
    pid_t pid, tid;
    uint32_t file;
};

/* A guest's own soft RLIMIT_AS and RLIMIT_DATA. They can never exceed the warden's. */
struct memory_limits_request {
    uint64_t address_space, data;
    pid_t pid;
};

enum exit_cause {
    EXIT_ENDED,        /* the first process has; `value` is its status, as wait4 gives it */
    EXIT_CANNOT_EXEC,  /* `value` is execve's errno */
    EXIT_CANNOT_BOOT,  /* `value` is an errno, and `step` says what failed */
    EXIT_SETUP_FAILED, /* `value` is its status or -errno, and `step` is the command */
    EXIT_OUTPUT_LIMIT, /* the guest tried to write more than --max-output */
    EXIT_FINISHED,     /* answers EVENT_FINISH */
};

struct exit_request {
    uint32_t cause;
    int32_t value;
    uint32_t started; /* the program did, or else the sandbox was ready for clients */
    char step[256];
};

/* A syscall that failed with ENOSYS. */
struct unsupported_request {
    uint64_t count;
    char name[32];
};
