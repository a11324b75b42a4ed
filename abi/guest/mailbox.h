/*
 * What the stub and the sentry share, in the arena. The sentry trusts none of it: it reads each
 * field once and checks the copy. A guest can make a call in a sibling's name, but never a clone.
 *
 * A call: the stub fills in its mailbox, raises `sequence`, and issues the carrier (getppid) from
 * the gate with the call's six arguments. The call is over when `done` equals `sequence`. A host
 * signal may restart the carrier at any point; the sequence number makes that harmless.
 *
 * While the poll slot is open, the stub first leaves its host tid there and polls `done`. If the
 * tid goes, or nothing happens, it issues the carrier after all, which is then a restart like any
 * other.
 */
#pragma once

#include "abi/guest/journal.h"
#include "abi/guest/memo.h"
#include "arch/cpu.h"

/* Calls that the stub makes on its own account. */
enum {
    CALL_SIGNALS = 0x10000, /* none: collects a signal */
    CALL_FAULT,             /* signal, si_code, address */
    CALL_BAD_FRAME,         /* the signal whose frame could not be built, or 0 for a bad return */
    CALL_LOADED,            /* 0 or -errno: a blank has mapped its program */
    CALL_CLONE_FAILED,      /* the host refused the clone */
    CALL_VFORK_WAIT,        /* the child's pid */
};

/*
 * A new host thread's first carrier has HELLO_MAGIC as its second argument, and as its first the
 * mailbox that its parent was given. A blank passes 0, and the reply is its mailbox. The third is
 * its core.
 */
#define HELLO_MAGIC 0x6f6c6c65686e6472

/* The carrier's reply when the call is parked and the stub should wait on `done` instead. */
#define CARRIER_WAIT 1
/* Its reply when the stub should first map what `remap` says, whatever the state of the call. */
#define CARRIER_REMAP 2

/* Otherwise the poll slot holds a host tid. */
#define POLL_SLOT_CLOSED 0
#define POLL_SLOT_OPEN   UINT32_MAX

static inline uint64_t stub_thread_address(uint32_t stack)
{
    return STUB_STACKS + ((uint64_t)stack + 1) * STUB_STACK_SIZE - THREAD_BYTES;
}

/* How a call reached the sentry. */
enum call_path {
    PATH_TRAPPED,
    PATH_REWRITTEN,
    PATH_COUNT
};

#define WINDOW_MAX   4
#define BOUNCE_BYTES (24 * 1024)
#define LARGE_BOUNCE_BYTES                                                                         \
    (64 * KIB) /* for one large buffer; its window's offset is BOUNCE_BYTES */

/* A piece of guest memory that the stub mirrors in its mailbox for the length of one call. */
struct window {
    uint64_t address;
    uint32_t len, offset; /* in `bounce` */
    uint32_t dirty_start, dirty_end;
    uint8_t readable, writable;
};

#define WINDOW_HINT_SIZE_MAX 511

/* Tells the stub which argument to mirror. */
struct window_hint {
    uint16_t size : 9; /* in bytes; of one item if `counted`; 0 for a string */
    uint16_t arg : 3;
    uint16_t counted : 1; /* by the next argument */
    uint16_t in : 1, out : 1;
};

/* What only the guest's own process can do. The stub follows a reply's orders in turn. */
enum order_kind {
    ORDER_MAP,       /* the first failure becomes the result and ends the list */
    ORDER_TRY_MAP,   /* a map that may fail; decides `when` for the orders after it */
    ORDER_HOST_CALL, /* number `flags`, of `address`, `len` and `offset`; fails like a map */
    ORDER_ZERO,
    ORDER_POPULATE,       /* for `prot`, or as far as can be if that is 0; fails with `flags` */
    ORDER_RELEASE_ROBUST, /* `address` is a robust list, and `offset` its thread's id */
    ORDER_CLEAR_TID,
    ORDER_CLONE, /* see `clone` */
    ORDER_LOADED,
    ORDER_START, /* at `address`, with `offset` as the stack pointer and `len` as the break */
    ORDER_REST,  /* this host thread has no task: wait to be given another */
    ORDER_EXIT_THREAD,
    ORDER_EXIT_PROCESS,
};

enum order_when {
    WHEN_ALWAYS,
    WHEN_MAPPED,
    WHEN_REFUSED
};

struct order {
    uint64_t address, len, offset;
    int32_t flags, fd;
    uint8_t kind, when, prot;
    uint8_t is_result; /* its outcome is the call's result */
};

#define ORDER_MAX 128

enum clone_kind {
    CHILD_PROCESS,
    CHILD_NEW_THREAD,
    CHILD_RESTING_THREAD
};

struct clone_order {
    struct mailbox *mailbox;
    uint64_t sp, tls, parent_tid, child_tid; /* each 0 if unwanted, except as `set_tls` says */
    int32_t tid;
    uint32_t stack; /* which of the stub's stacks a thread uses */
    uint8_t kind, set_tls, vfork;
};

/* The kernel's struct sigaction. */
struct signal_action {
    uint64_t handler, flags, restorer, mask;
};

/* The kernel's stack_t. */
struct signal_stack {
    uint64_t base;
    int32_t flags;
    uint64_t size;
};

/* A handler that the stub must enter on its way out. */
struct delivery {
    struct signal_action action;
    uint64_t old_mask;
    uint64_t info[16];
    int32_t signal; /* 0: none */
};

struct shared_process {
    uint64_t pending;
    int32_t pid, parent_pid;
    uint32_t threaded;
    struct signal_action actions[64];
};

#define ROBUST_HEAD_BYTES 24

struct mailbox {
    /* From the stub. */
    uint32_t sequence, nr;
    uint16_t path, window_count;
    uint32_t core;
    uint64_t args[6]; /* for the poll slot */
    uint64_t sp;      /* the guest's */

    /* From the sentry. */
    uint32_t host_tid;
    uint32_t done;
    uint32_t attention; /* there may be a signal: call before returning to the guest */
    int64_t result;
    uint32_t restart;     /* make the call again after the signal handler */
    uint32_t order_count; /* the stub zeroes it when it has no more use for lent descriptors */

    /* The thread's state. The sentry keeps no other copy of these four. */
    uint64_t blocked, clear_tid, robust_list;
    struct signal_stack altstack;

    /* Copies of the sentry's. */
    uint64_t pending;
    struct shared_process *process;
    int32_t tid;
    uint32_t uid, euid, gid, egid;
    int32_t cpu; /* as getcpu last gave it; -1 if it must be asked */

    /* From the stub, for /proc and the CPU clocks. */
    uint32_t awaiting;  /* a reply, or its start: the host calls that sleep, and /proc must not */
    int64_t cpu_before; /* the host thread's CPU time less its task's; negative after exec */
    int64_t cpu_seen;   /* its task's, as the guest last read it */

    /* For leases, memos and the journal. */
    uint32_t leased_calls;
    struct shared_fds *fds;
    uint64_t fd_notes[FD_NOTES];
    struct memo_view view;
    uint64_t journal_group; /* its bit in `journals_pending`; 0 unless calls may be written down */
    char *journal;          /* for writes, or NULL */
    uint32_t journal_size, journal_used, journal_has_closes;

    char *large_bounce; /* once it has made a large write */
    struct window windows[WINDOW_MAX];
    struct delivery delivery;
    struct clone_order clone;
    struct order remap;
    _Alignas(64) char bounce[BOUNCE_BYTES];
    struct order orders[ORDER_MAX];
};

_Static_assert(sizeof(struct mailbox) <= 32 * 1024, "a mailbox is one arena block");

/* How the stub may answer a call by itself: the last column of sentry/sys/syscalls.def. */
enum fast_path {
    FAST_MAILBOX = 1 << 0, /* from the state that the thread's mailbox holds */
    FAST_LEASE = 1 << 1,   /* under the lease of its first argument, which it renews otherwise */
    FAST_JOURNAL = 1 << 2, /* by writing it down, if that lease says so */
    FAST_MEMO = 1 << 3,    /* from the last answer to the same question about a path */
    FAST_OPENS = 1 << 4,   /* never when it succeeds; the new descriptor gets a lease */
    FAST_POLL = 1 << 5,    /* from the lent ring of the one socket that it names */
};

/* The arena's first block. */
struct shared_globals {
    uint32_t fast_paths;
    uint8_t fast_paths_of[SYSCALL_LIMIT];
    uint64_t *local_counts; /* for --stats: of the calls answered in the guest, by number */
    struct window_hint hints[SYSCALL_LIMIT][WINDOW_MAX];
    _Alignas(64) uint32_t poll_slot;
    uint32_t poller_core; /* where the poller is, and so is not running if the stub is */
    _Alignas(64) uint64_t journals_pending; /* a bit for each group of threads */
    _Alignas(64) uint32_t counters[COUNTER_COUNT];
    struct shared_memos memos;
};

#define SHARED_GLOBALS ((struct shared_globals *)ARENA_BASE)

_Static_assert(sizeof(struct shared_globals) <= 256 * KIB, "they are one arena block");

/* The descriptors that the zygote starts with. Guests hold neither. */
enum {
    ZYGOTE_FD_ARENA,
    ZYGOTE_FD_SENTRY
};

/* Sent with each lane's listener, by a template that has run no guest code. */
struct lane_report {
    int64_t status; /* 0, or why the guest filter could not be installed */
    uint64_t vdso;
};
