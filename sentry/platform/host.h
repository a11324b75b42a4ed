/*
 * The host processes and threads that run guests. A `host_thread` runs at most one task at a time.
 * Tasks come and go by the guest's word; these records, and what is charged for them, go only on
 * the host kernel's evidence.
 */
#pragma once

#include "base/call.h"
#include "base/loop.h"
#include "sentry/platform/fd_cache.h"
#include "sentry/platform/platform.h"
#include "sentry/platform/thawed_timer.h"
#include "vfs/io/guest.h"

struct usage {
    nanos user, system;
    long max_rss_kib, minor_faults, major_faults, voluntary_switches, involuntary_switches;
};

struct host_process {
    pid_t pid; /* the host's; 0 until its first thread has said hello */
    struct hash_node by_pid;
    struct list link;
    struct lane *lane; /* NULL while an exec waits for a blank */
    struct list threads, resting;

    struct usage counters; /* all but the times, known once it has been reaped */

    bool doomed; /* it has no users left, and must exit */
    bool told;   /* one of its threads has been ordered to */
    bool gone;   /* it has */
    struct thawed_timer grace;
    bool halting; /* its carriers go to platform_ops->halt */

    uint64_t *stacks; /* a bit for each stub stack in use */
    size_t stack_words;
    struct fd_cache fds;
};

/* Where a thread writes calls down; see abi/guest/journal.h. */
struct journal {
    char *bytes; /* for writes, in the arena; or NULL */
    uint32_t size, replayed;
    struct moment since; /* before any of its entries */
    struct list link;
};

enum host_state {
    HOST_BUSY,    /* running its task or, with none, yet to be told what to do instead */
    HOST_RESTING, /* waiting to be given another task */
    HOST_EXITING,
};

/* How a thread waits for the end of its call. */
enum host_wait {
    NOT_IN_CALL,
    IN_NOTIFICATION,
    PARKED_IN_NOTIFICATION,
    PARKED_ON_FUTEX,
    POLLING, /* it issues the carrier unless it finds the call over */
};

struct host_thread {
    enum host_state state;
    pid_t tid; /* the host's; 0 until it has said hello */
    struct hash_node by_tid;
    bool listed;  /* under that id */
    bool counted; /* it was listed when the warden was last asked to count */
    struct host_process *process;
    struct list link;       /* on its process's `threads` */
    struct list state_link; /* among the awaited, the resting or the exiting */
    struct task *task;      /* opaque here; NULL if it has none */
    pid_t last_task;        /* the id of the last task that ended here */
    bool holds_futexes;     /* robust ones of that task, still to be released */

    struct mailbox *mailbox;
    struct guest_memory memory;
    uint32_t stack;

    enum host_wait wait;
    bool alerted;      /* `attention` is set, and it has been kicked if need be */
    nanos quiet_since; /* it has had no reply since; 0 unless someone is watching for one */
    uint32_t sequence;
    uint64_t notification;
    bool halted; /* in this other notification; see remap.h */
    uint64_t halted_in;
    uint32_t order_count;
    fd_bits pinned_fds;
    struct fd_transfer *transfer; /* NULL unless it has descriptors still to be sent */
    bool reply_held;              /* until they have been */
    struct journal journal;
    uint32_t awaited_leased_call; /* by the grace period */

    /* The child that this thread may clone, and as that child, how far it has come. */
    struct host_thread *granted, *grantor;
    bool cloned, overdue;
    struct call cloning; /* a repeated clone, which waits for the warden's count */
    uint64_t cloning_in, clone_flags;
};

/* Is it in the guest's code, as far as the sentry knows? Accepts NULL. */
static inline bool host_running(const struct host_thread *host)
{
    return host && host->task && host->wait == NOT_IN_CALL;
}

/* ---- host.c: the records. ---- */

extern struct list host_processes;

/* For a zeroed record. */
void host_process_init(struct host_process *process, struct lane *lane);
/* Releases a process, and its threads, that the host has reaped or never made. It has no tasks
 * left. */
void host_process_release(struct host_process *process);
struct host_process *host_process_find(pid_t host_pid);

/* A record for a thread that does not exist yet; `stack` < 0 picks one. May park the call. */
MUST_CHECK int host_thread_new(struct host_process *process, long stack, struct host_thread **out);
void host_thread_free(struct host_thread *host);
void host_thread_started(struct host_thread *host, pid_t tid);
struct host_thread *host_thread_find(pid_t host_tid);
/* A resting thread of the process, now busy; or NULL. */
struct host_thread *host_thread_wake(struct host_process *process);
/* Counts a host thread that may exist, but has no record. */
void host_count_stray(void);
/* May there be one more host thread? 0 or -EAGAIN; at the limit, it waits for the warden's count.
 */
MUST_CHECK int host_check_room(void);

/* Makes the thread enter the stub soon, unless it is in a call already. */
void host_alert(struct host_thread *host);

/* Lets a thread that has no task rest or exit, now or at its next call. */
void host_release(struct host_thread *host);
/* Orders the process to exit. The warden kills one that is slow to obey. */
void host_process_doom(struct host_process *process);
/* Answers the call of a thread that has no task. */
void host_dismiss(struct host_thread *host);

/* ---- reply.c: ending a call. ---- */

/* Adds to the reply. Callers keep within ORDER_MAX. */
void host_order(struct host_thread *host, struct order order);
void host_reply(struct host_thread *host, long result);
/* Sends the reply that is held, if there is one, or else takes the next step towards that. */
void host_send_reply(struct host_thread *host);
/* Makes the thread issue the carrier, for the call that it is in or for a new one. */
void host_summon(struct host_thread *host);
void host_park(struct host_thread *host, bool keep_notification);
/* The thread has been woken some other way, or has gone. */
void host_unpark(struct host_thread *host);

/* ---- clone.c: host clones, which the sentry counts and then lets through. ---- */

void clone_grant(struct host_thread *parent, struct host_thread *child);
/* Each answers the notification. */
void clone_on_request(struct host_thread *parent, uint64_t notification, uint64_t flags);
void clone_on_hello(struct lane *lane, uint64_t notification, pid_t tid, uint64_t mailbox);
void clone_on_failure(struct host_thread *parent);
bool host_is_new_process(pid_t host_tid);
/* Something died that may have been, or been about to make, a child. Gives up on those that never
 * report. */
void clones_doubt(void);
/* A descriptor of `process` is being replaced, perhaps before a fork that is under way has copied
 * it.
 */
void clones_forget_fd(const struct host_process *process, int fd);
