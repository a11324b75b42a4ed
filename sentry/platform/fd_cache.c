#include "sentry/platform/fd_cache.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "abi/warden/client.h"
#include "base/account.h"
#include "base/heap.h"
#include "sentry/platform/listener.h"

/* Tells the id of a memfd's read-only descriptor from its own. */
#define READER_ID_BIT ((uint64_t)1 << 62)

#define ALL_FDS (~(fd_bits)0)

/* A host file is popular once it has been lent twice. Templates keep it at its index here. */
#define POPULAR_MAX 40

/* So many duplicates come out of the sentry's reserve of descriptors. Any more are charged. */
#define QUEUED_UNCHARGED 64

/* While `sending` is not 0, the sending thread owns the fields after it, and those of `fds`. */
struct fd_transfer {
    struct host_thread *host; /* NULL once that has gone, and for a template */
    struct lane *template_of;
    fd_bits queued;
    int fds[FD_CACHE_SIZE];

    fd_bits sending;
    struct work work;
    int listener;
    uint64_t notification;
};

static size_t queued_count;

static struct backing popular[POPULAR_MAX];
static size_t popular_count;
static uint64_t lent_once[128];

static fd_bits bit(int fd)
{
    return (fd_bits)1 << fd;
}

/* ---- Transfers. ---- */

/* The original may be closed, and its number reused, as soon as the lock is released. */
static int enqueue(struct fd_transfer *transfer, int at, int original)
{
    if (transfer->queued & bit(at))
        return 0;
    bool charged = queued_count >= QUEUED_UNCHARGED;
    if (charged && !account_charge(ACCOUNT_HOST_FDS, 1))
        return -ENOMEM;
    transfer->fds[at] = fcntl(original, F_DUPFD_CLOEXEC, 0);
    if (transfer->fds[at] < 0) {
        account_refund(ACCOUNT_HOST_FDS, charged);
        return -ENOMEM;
    }
    transfer->queued |= bit(at);
    queued_count++;
    return 0;
}

/* Frees the transfer if that leaves it empty. */
static void dequeue(struct fd_transfer *transfer, fd_bits done)
{
    for (fd_bits left = transfer->queued & done; left; left &= left - 1) {
        close(transfer->fds[__builtin_ctzl(left)]);
        account_refund(ACCOUNT_HOST_FDS, --queued_count >= QUEUED_UNCHARGED);
    }
    transfer->queued &= ~done;
    if (transfer->queued)
        return;
    if (transfer->host)
        transfer->host->transfer = NULL;
    heap_free(transfer);
}

static void finish_for_thread(struct fd_transfer *transfer, fd_bits sent, int error)
{
    struct host_thread *host = transfer->host;
    bool withdrawn = error == -ENOENT || error == -ESRCH || error == -EINPROGRESS;
    bool renewed = host->notification != transfer->notification;
    host->process->fds.unsent &= ~sent;
    dequeue(transfer, sent);
    /* Its reply names the descriptor, and must never be acted on with another file there. */
    if (error && !withdrawn)
        warden_tell(REQUEST_KILL, 0, &host->process->pid, sizeof host->process->pid);
    else if (!error || renewed)
        host_send_reply(host);
}

/* Starts without the lock. */
static void send_transfer(struct work *work)
{
    struct fd_transfer *transfer = container_of(work, struct fd_transfer, work);
    fd_bits sent = 0;
    int error = 0;
    while (!error && sent != transfer->sending) {
        int at = __builtin_ctzl(transfer->sending & ~sent);
        error = listener_send_fd(transfer->listener, transfer->notification, transfer->fds[at], at);
        sent |= error ? 0 : bit(at);
    }

    loop_lock();
    listener_end_send();
    transfer->sending = 0;
    struct lane *lane = transfer->template_of;
    if (transfer->host)
        finish_for_thread(transfer, sent, error);
    else
        dequeue(transfer, ALL_FDS);
    if (lane) {
        lane->template_fds.unsent &= ~sent;
        lane->template_transfer = NULL;
        lane_on_template_filled(lane);
    }
    loop_unlock();
}

static bool start(struct fd_transfer *transfer, const struct lane *lane, uint64_t notification)
{
    if (!listener_begin_send())
        return false;
    transfer->sending = transfer->queued;
    transfer->listener = lane->listener;
    transfer->notification = notification;
    transfer->work.run = send_transfer;
    loop_defer_blocking(&transfer->work);
    return true;
}

bool fd_cache_send(struct host_thread *host, uint64_t notification)
{
    return host->transfer->sending || start(host->transfer, host->process->lane, notification);
}

void fd_cache_cancel(struct host_thread *host)
{
    struct fd_transfer *transfer = TAKE(host->transfer);
    if (!transfer)
        return;
    transfer->host = NULL;
    if (!transfer->sending)
        dequeue(transfer, ALL_FDS);
}

/* ---- Templates. ---- */

static void note_popularity(const struct backing *backing)
{
    uint64_t *seen = &lent_once[hash_number(backing->id) % ARRAY_SIZE(lent_once)];
    if (*seen != backing->id) {
        *seen = backing->id;
        return;
    }
    for (size_t i = 0; i < popular_count; i++) {
        if (popular[i].id == backing->id)
            return;
    }
    if (popular_count == POPULAR_MAX || !account_charge(ACCOUNT_HOST_FDS, 1))
        return;
    int fd = fcntl(backing->fd, F_DUPFD_CLOEXEC, 0);
    if (fd < 0) {
        account_refund(ACCOUNT_HOST_FDS, 1);
        return;
    }
    popular[popular_count++] = (struct backing){.fd = fd, .id = backing->id, .on_host = true};
}

bool fd_cache_fill_template(struct lane *lane)
{
    struct fd_cache *cache = &lane->template_fds;
    for (; cache->hand < popular_count; cache->hand++) {
        cache->ids[cache->hand] = popular[cache->hand].id;
        cache->unsent |= bit((int)cache->hand);
    }
    struct fd_transfer *transfer = cache->unsent ? heap_new(struct fd_transfer) : NULL;
    if (!transfer)
        return false;
    transfer->template_of = lane;
    for (fd_bits left = cache->unsent; left; left &= left - 1) {
        if (enqueue(transfer, __builtin_ctzl(left), popular[__builtin_ctzl(left)].fd))
            break;
    }
    if (transfer->queued && start(transfer, lane, lane->template_clone))
        lane->template_transfer = transfer;
    else
        dequeue(transfer, ALL_FDS);
    return lane->template_transfer;
}

/* ---- The cache. ---- */

/* Those that a thread is to be sent, or has orders for. A guest that lies misleads only itself. */
static fd_bits pinned_fds(const struct host_process *process)
{
    fd_bits pinned = 0;
    list_for_each(host, &process->threads, struct host_thread, link) {
        if (host->pinned_fds &&
            (host->wait != NOT_IN_CALL || LOAD_SHARED(host->mailbox->order_count)))
            pinned |= host->pinned_fds;
        pinned |= host->transfer ? host->transfer->queued : 0;
    }
    return pinned;
}

static void forget(struct host_process *process, int fd)
{
    uint64_t id = process->fds.ids[fd];
    list_for_each(host, &process->threads, struct host_thread, link) {
        uint64_t *note = &host->mailbox->fd_notes[id % FD_NOTES];
        if (id && LOAD_SHARED(*note) >> FD_NOTE_BITS == id)
            STORE_SHARED(*note, 0);
    }
    process->fds.ids[fd] = 0;
    process->fds.in_memory &= ~bit(fd);
    clones_forget_fd(process, fd);
}

static int claim_fd(struct host_process *process, const struct backing *backing)
{
    struct fd_cache *cache = &process->fds;
    fd_bits pinned = pinned_fds(process);
    if (pinned == ALL_FDS)
        return -EBUSY;
    while (pinned >> (cache->hand % FD_CACHE_SIZE) & 1)
        cache->hand++;
    int fd = (int)(cache->hand++ % FD_CACHE_SIZE);
    forget(process, fd);
    cache->ids[fd] = backing->id;
    cache->unsent |= bit(fd);
    if (backing->on_host)
        note_popularity(backing);
    else
        cache->in_memory |= bit(fd);
    return fd;
}

static int find_fd(const struct host_process *process, uint64_t id)
{
    int fd = 0;
    while (fd < FD_CACHE_SIZE && process->fds.ids[fd] != id)
        fd++;
    return fd;
}

bool fd_cache_has(const struct host_process *process, uint64_t id)
{
    int fd = find_fd(process, id);
    return fd < FD_CACHE_SIZE && !(process->fds.unsent & bit(fd));
}

bool fd_cache_pins(const struct host_process *process, uint64_t id)
{
    int fd = find_fd(process, id);
    return fd < FD_CACHE_SIZE && (pinned_fds(process) & bit(fd));
}

/* One that another thread is still to be sent is sent to this one too, which waits for nobody. */
int fd_cache_get(struct host_thread *host, const struct backing *backing)
{
    int fd = find_fd(host->process, backing->id);
    if (fd == FD_CACHE_SIZE && (fd = claim_fd(host->process, backing)) < 0)
        return fd;
    if (host->process->fds.unsent & bit(fd)) {
        if (!host->transfer && !(host->transfer = heap_new(struct fd_transfer)))
            return -ENOMEM;
        host->transfer->host = host;
        if (enqueue(host->transfer, fd, backing->fd)) {
            dequeue(host->transfer, 0);
            return -ENOMEM;
        }
    }
    host->pinned_fds |= bit(fd);
    return fd;
}

int fd_cache_get_reader(struct host_thread *host, struct backing *backing)
{
    backing->id |= READER_ID_BIT;
    if (fd_cache_has(host->process, backing->id))
        return fd_cache_get(host, backing);

    struct backing reader = *backing;
    struct warden_exchange exchange = {
        .request_fd = &backing->fd, .reply_fd = &reader.fd, .subject = backing->id, .once = true};
    long result = warden_await(REQUEST_MEMFD_READER, &exchange);
    if (result < 0 || reader.fd < 0)
        return call_is_wait(result) ? (int)result : -ENOMEM;
    int lent = fd_cache_get(host, &reader);
    close(reader.fd);
    return lent;
}

void fd_cache_drop_memfds(struct host_thread *host)
{
    const struct fd_cache *cache = &host->process->fds;
    fd_bits recalled = cache->in_memory & ~cache->unsent & ~pinned_fds(host->process);

    for (int fd = 0; fd < FD_CACHE_SIZE; fd++) {
        if (!(recalled >> fd & 1))
            continue;
        forget(host->process, fd);
        host_order(host,
                   (struct order){.kind = ORDER_HOST_CALL, .flags = SYS_close, .address = fd});
    }
    host->pinned_fds |= recalled;
}
