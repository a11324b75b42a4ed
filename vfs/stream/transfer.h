/*
 * The last resort for a host descriptor that cannot be kept from blocking: a thread that sleeps on
 * it, outside the lock, for one read or one write at a time. It lasts as long as the sentry.
 */
#pragma once

#include <semaphore.h>

#include "base/wait.h"

#define TRANSFER_BYTES ((size_t)64 * 1024)

struct transfer {
    bool busy;     /* the thread owns `bytes` and `result` */
    bool finished; /* `result` has not been collected */
    long result;   /* the count or -errno; a write is never short */
    char bytes[TRANSFER_BYTES];

    /* Private to transfer.c. */
    int fd;
    bool writing;
    size_t len;
    struct wait_queue *queue;
    sem_t started, ended;
};

/* `queue` is woken after each transfer. NULL without memory or a thread. */
MUST_CHECK struct transfer *transfer_new(int fd, bool writing, struct wait_queue *queue);
void transfer_start(struct transfer *transfer, size_t len);
/* Sleeps, without giving up the lock, until it is not busy. */
void transfer_await(struct transfer *transfer);
