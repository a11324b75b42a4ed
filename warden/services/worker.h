/*
 * A worker is a helper that does jobs in turn: cordon-commit, -net or -ssh. It reads what a sentry
 * or the network sends, and so may have been broken into. One that dies, or says what it may not,
 * is stopped, and its jobs fail. With one job out at a time, a send never has to wait.
 */
#pragma once

#include "abi/warden/channel.h"
#include "base/host/helper.h"
#include "base/loop.h"
#include "warden/services/link.h"

struct job {
    uint32_t type; /* these three are its message's header */
    int status;
    uint64_t id;
    int fd;        /* or -1. The job takes it over, and keeps it until `done` has returned */
    bool lends_fd; /* instead, it stays the caller's */
    const void *payload;
    size_t len;
    void (*done)(const struct job *job, const struct request *reply); /* may be NULL */
    struct request asker;                                             /* for that to answer */
};

struct worker { /* either function may be NULL */
    struct helper helper;
    /* Gets each message, a JOB_DONE too. Its status is 0 or -errno. False if it may not be sent. */
    bool (*hear)(const struct request *message);
    void (*stopped)(const char *why); /* NULL if that was no failure */
    int error;                        /* with which its jobs then fail */

    bool runs;
    size_t jobs, bytes; /* that are not done */
    nanos sent_at;      /* 0 unless it is at a job */
    struct watch channel;
    struct list queue;
};

/* `output` is as for helper_connect. On failure, says why. */
MUST_CHECK bool worker_start(struct worker *worker, int output);
/* Copies the payload. The job fails at once if the worker does not run, or its `fd` is -errno. */
void worker_submit(struct worker *worker, struct job job);
/* For when there is no event loop to do so: waits for one message. */
void worker_listen(struct worker *worker);
void worker_stop(struct worker *worker, const char *why);

/* A `done` that gives the sentry the worker's reply. */
void job_pass_reply(const struct job *job, const struct request *reply);
