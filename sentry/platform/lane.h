/*
 * Lanes. A process can have one seccomp listener, and one listener drags all its guests onto one
 * core. So a lane is a template process with a filter of its own, the guests descended from it, and
 * the sentry thread that serves their listener. A process changes lane when it executes a program.
 */
#pragma once

#include <linux/seccomp.h>

#include "sentry/platform/host.h"

#define LANE_MAX      32
#define LANE_PIDS_MAX (2 * LANE_MAX + 1)

struct lane {
    int listener;
    unsigned parked_notifications;
    bool closed;   /* to new programs, since its template has been killed */
    bool deserted; /* it has no process left, and no thread */

    /* The template waits in its clone until the lane needs a blank. */
    pid_t template_pid;
    uint64_t template_clone;
    long last_clone_result;
    bool template_waiting;
    struct fd_cache template_fds; /* which blanks inherit */
    struct fd_transfer *template_transfer;

    /* A blank waits in its hello until an exec takes it. */
    pid_t blank_pid;
    uint64_t blank_hello;
    uint32_t blank_core;
    pid_t early_pid; /* said hello before the template had said whom it forked */
    uint64_t early_hello;
    bool blank_wanted, blank_forking;
    int blank_error;

    pid_t recent_callers[4]; /* all different, the latest first */
};

/* Facts about the host that every template reports. */
extern struct lane_report lane_facts;

/* Executes the zygote, whose first template becomes the first lane. */
MUST_CHECK int lanes_init(int stub_fd, int arena_fd);

/* Answers a notification: with a value or -errno, or by having the host make the call. */
#define ANSWER_CONTINUE INT64_MIN
void lane_answer(struct lane *lane, uint64_t notification, long value);

/*
 * Gives a thread that has not started, and its process, the blank of a lane that is not busy.
 * Parks the call if there is none yet.
 */
MUST_CHECK int lanes_assign_blank(struct host_thread *host);
/* A process on this lane is making another, which will probably execute a program. */
void lanes_expect_exec(struct lane *lane);
void lane_note_caller(struct lane *lane, pid_t host_tid);

/* Notifications from a template, and from a blank that has no record yet. */
void lane_on_template_clone(struct lane *lane, const struct seccomp_notif *notification);
void lane_on_blank_hello(struct lane *lane, uint64_t notification, pid_t pid, uint32_t core);
/* fd_cache_fill_template has done what it could. */
void lane_on_template_filled(struct lane *lane);
/* The host has reaped a process that was no guest. A blank or a template is replaced. */
void lanes_on_death(pid_t pid);
/* Has every process under its filter gone? This needs no lock. */
bool lane_has_hung_up(const struct lane *lane);

/* The zygote, the templates and the blanks: at most LANE_PIDS_MAX. */
size_t lanes_list_pids(pid_t *pids);
