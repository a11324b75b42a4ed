#include "vfs/stream/transfer.h"

#include <errno.h>
#include <unistd.h>

#include "base/heap.h"
#include "base/loop.h"
#include "vfs/core/ready.h"

/* Outside the lock. The caller may have made the descriptor non-blocking after all. */
static long move_bytes(struct transfer *transfer)
{
    struct pollfd ready = {.fd = transfer->fd, .events = transfer->writing ? POLLOUT : POLLIN};
    size_t done = 0;
    for (;;) {
        char *at = transfer->bytes + done;
        size_t left = transfer->len - done;
        long count = transfer->writing ? write(ready.fd, at, left) : read(ready.fd, at, left);
        if (count >= 0) {
            done += (size_t)count;
            if (!transfer->writing || done == transfer->len)
                return (long)done;
        } else if (errno == EAGAIN) {
            ppoll(&ready, 1, NULL, NULL);
        } else if (errno != EINTR) {
            return -errno;
        }
    }
}

static void take(sem_t *semaphore)
{
    while (sem_wait(semaphore))
        continue;
}

static void finish(struct transfer *transfer)
{
    transfer->busy = false;
    transfer->finished = true;
}

static void *work(void *argument)
{
    struct transfer *transfer = argument;
    for (;;) {
        take(&transfer->started);
        transfer->result = move_bytes(transfer);
        sem_post(&transfer->ended);

        loop_lock();
        if (sem_trywait(&transfer->ended) == 0)
            finish(transfer);
        wait_wake(transfer->queue, (transfer->writing ? WRITABLE : READABLE) | BROKEN);
        loop_unlock();
    }
    return NULL;
}

struct transfer *transfer_new(int fd, bool writing, struct wait_queue *queue)
{
    AUTO_FREE struct transfer *transfer = heap_new(struct transfer);
    if (!transfer)
        return NULL;
    transfer->fd = fd;
    transfer->writing = writing;
    transfer->queue = queue;
    sem_init(&transfer->started, 0, 0);
    sem_init(&transfer->ended, 0, 0);
    return loop_start_thread(work, transfer) ? NULL : TAKE(transfer);
}

void transfer_start(struct transfer *transfer, size_t len)
{
    transfer->len = len;
    transfer->busy = true;
    sem_post(&transfer->started);
}

void transfer_await(struct transfer *transfer)
{
    if (!transfer->busy)
        return;
    take(&transfer->ended);
    finish(transfer);
}
