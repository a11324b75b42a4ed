/* Guest threads and processes. All their ids are virtual; host.h has what runs them. */
#pragma once

#include <sys/resource.h>

#include "abi/guest/memo.h"
#include "base/call.h"
#include "base/hash.h"
#include "base/loop.h"
#include "sentry/mm/mm.h"
#include "sentry/task/signal.h"
#include "vfs/core/caller.h"
#include "vfs/core/file.h"
#include "vfs/core/version.h"

/* A syscall argument, read as whichever type the call gives it. */
union arg {
    int i;
    unsigned u;
    long l;
    uint64_t ul;
    guest_ptr ptr;
};

/* Recorded and reported, and inherited by children. The host does the scheduling. */
struct schedule {
    int nice, policy, priority, io_priority;
    bool reset_on_fork;
    uint64_t affinity[16];
    uint64_t timer_slack, inherited_timer_slack;
    int memory_policy; /* an MPOL_* mode and its flags */
    int machine_check_policy;
};

enum process_state {
    PROCESS_RUNNING,
    PROCESS_STOPPED,
    PROCESS_DYING, /* its fate is settled, but a host thread may still be running it */
    PROCESS_ZOMBIE,
};

struct process {
    struct job_ids ids;
    enum process_state state;
    struct list link; /* on `all_processes`, by age */
    struct hash_node by_pid;
    struct process *parent; /* NULL for the first process and for orphans that nobody adopted */
    pid_t maker;            /* the thread that forked it */
    struct list children, sibling;
    struct list tasks;
    size_t task_count;
    struct mm *mm; /* its address space; NULL once it is a zombie */

    struct process_signals signals;
    int exit_signal;
    int exit_status; /* as wait4 reports it */
    int stop_report; /* a stop or a continue that the parent has not collected, likewise */
    struct wait_queue child_changed; /* for its own wait4 */
    struct wait_queue exited;        /* for pidfds */
    struct list tracees;
    unsigned traced_tasks;
    struct work teardown;
    void (*on_exit)(void *context, int status); /* for a process that has no parent */
    void *exit_context;
    unsigned unreaped_mms; /* whose counters are not yet in `past_usage` */
    int stopping_signal;   /* until every thread has stopped */
    pid_t vfork_parent;    /* the thread that waits for its exec or exit, or 0 */

    struct cred *cred; /* its first thread's, which outlasts that thread */
    char name[16];     /* likewise */
    struct path exe;
    nanos started;
    struct usage past_usage;     /* in earlier address spaces; all of it, for a zombie */
    struct usage children_usage; /* of those it has waited for */

    struct rlimit limits[RLIM_NLIMITS];
    unsigned personality;
    int oom_score_adj;
    unsigned coredump_filter;
    bool awaits_cause; /* it becomes a zombie once the warden has said why it was killed */
    bool is_first;     /* the run ends with it */
    bool has_execed, subreaper, undumpable, huge_pages_disabled;

    /* Owned by the code above (lifecycle.h); NULL until they need them. */
    struct process_timers *timers;
    struct list shm_attachments, sem_undos, aio_contexts;
};

struct task {
    struct caller caller;
    pid_t tid;
    struct hash_node by_tid;
    struct process *process;
    struct list link; /* on its process's `tasks` */
    struct host_thread *host;

    /* The call in progress. */
    struct call call;
    bool in_call;
    bool held;                  /* it has its result, but the process is stopped */
    long result;                /* if held */
    struct call_record *record; /* for --trace and --stats */
    unsigned nr;
    union arg args[6];
    struct file *pinned[2];
    struct trail trail; /* of its last attempt */

    struct task_signals signals;
    struct tracing *tracing; /* NULL unless it has a tracer */
    struct memo_view view;
    struct exec_plan *exec; /* while a blank maps its new program */
    struct schedule schedule;
    nanos born;
    nanos cpu_time;                 /* as it was last read */
    nanos cpu_surveyed, cpu_credit; /* for busy_thread.c */
    int parent_death_signal;
    bool no_new_privs;
    char name[16];
};

extern struct list all_processes;

/* The pid that orphans see as their parent's. Only in a container is it a process. */
#define INIT_PID 1
#define PID_MAX  4194304

/* Is it INIT_PID, in a sandbox where no program has that? */
bool pid_is_stand_in(pid_t pid);

/* Borrowed; NULL if there is none. A zombie is still a process, but has no tasks. */
struct process *process_find(pid_t pid);
struct task *task_find(pid_t tid);
struct process *process_of_id(pid_t id); /* its own id, or any of its threads' */
/* Its oldest live thread, or NULL. */
struct task *process_any_task(const struct process *process);
pid_t process_parent_pid(const struct process *process);
/* All zeroes if it has no address space. */
const struct image_layout *process_layout(const struct process *process);
/* The process that runs in it, or NULL. After vfork, the parent. */
struct process *mm_process(const struct mm *mm);

/* The task whose call is being served. */
static inline struct task *current_task(void)
{
    return container_of(caller, struct task, caller);
}

/* A process with no task or space yet, like `parent` if that is not NULL. -EAGAIN or -ENOMEM. */
MUST_CHECK int process_new(struct process *parent, struct process **out);
void process_set_parent(struct process *process, struct process *parent);
void process_free(struct process *process);

/* For whom the sentry is acting, as the code below it finds out. */
struct ambient {
    struct caller *caller;
    struct call *call;
    struct guest_memory *memory;
};

/* Acts for the task, with `memory` as its own, until the state that this returns is put back. */
MUST_CHECK struct ambient task_enter(struct task *t, struct guest_memory *memory);
void task_leave(struct ambient outer);

/* A task that takes over the references in `context`, unless it fails. It has no host thread yet.
 */
MUST_CHECK int task_new(struct process *process, const struct caller *context, struct task **out);
/* Makes it run on `host`, with these signals blocked. */
void task_attach(struct task *t, struct host_thread *host, sigmask blocked);
/* Parts it from its host thread. Follow that with host_release, or process_leave_mm. */
void task_detach(struct task *t);
/* For exec: gives it the id of its process, which must have no other task. */
void task_become_leader(struct task *t);
void task_end_call(struct task *t);
/* It must have been detached from its host thread. */
void task_free(struct task *t);
void caller_release(struct caller *context);

/* Takes over the reference to `cred`, and updates what the stub knows. */
void task_set_cred(struct task *t, struct cred *cred);
void task_set_fds(struct task *t, struct fd_table *fds); /* likewise */
void task_set_name(struct task *t, const char *name);

/* After a change of credentials, or of a root or working directory that others may share. */
void memo_update_view(struct task *t);
void memo_update_views(const struct fs_context *fs);

/*
 * The file at `fd` when the call began, borrowed, for a call that may block: it stays open even if
 * another thread closes `fd`. `which` is 0, or 1 for a call's second file. NULL as for fd_lookup.
 */
struct file *task_pin_file(struct task *t, int which, int fd);

/* Everything that the process has used so far, across exec. Only the times are live. */
struct usage process_usage(const struct process *process);
/* The same with live counters too, from the warden; or for one thread, if that is not NULL. */
struct usage host_usage(const struct process *process, struct task *thread);
nanos process_cpu_time(const struct process *process);
/* With several threads this asks the warden, as sentry/mm/status.h does. */
nanos task_cpu_time(struct task *t);
nanos task_last_cpu_time(const struct task *t); /* asks nothing, and is behind no reading */
void usage_add(struct usage *total, const struct usage *more);
struct rusage usage_to_rusage(const struct usage *usage);

#define CLOCK_TICK (10 * MILLISECOND) /* USER_HZ, the unit of times(2) and /proc */

struct timeval nanos_to_timeval(nanos time);
