#include "sentry/platform/fd_cache.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "abi/warden/client.h"
#include "base/account.h"
#include "sentry/platform/lane.h"

/* Tells the id of a memfd's read-only descriptor from its own. */
#define READER_ID_BIT ((uint64_t)1 << 62)

/* A host file is popular once it has been lent twice. Templates keep it at its index here. */
#define POPULAR_MAX 40

static struct {
    uint64_t id;
    int fd;
} popular[POPULAR_MAX];
static size_t popular_count;
static uint64_t lent_once[128];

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
    popular[popular_count].id = backing->id;
    popular[popular_count++].fd = fd;
}

void fd_cache_fill_template(struct lane *lane, struct fd_cache *cache, uint64_t notification)
{
    while (cache->hand < popular_count &&
           lane_send_fd(lane, notification, popular[cache->hand].fd, (int)cache->hand) == 0) {
        cache->ids[cache->hand] = popular[cache->hand].id;
        cache->hand++;
    }
}

/* The descriptors that some thread's orders still name. A guest that lies about it misleads only
 * itself.
 */
static fd_bits pinned_fds(const struct host_thread *host)
{
    fd_bits pinned = host->pinned_fds;
    list_for_each(other, &host->process->threads, struct host_thread, link) {
        if (other->pinned_fds && LOAD_SHARED(other->mailbox->order_count))
            pinned |= other->pinned_fds;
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
    process->fds.in_memory &= ~((fd_bits)1 << fd);
    clones_forget_fd(process, fd);
}

static int lend(struct host_thread *host, const struct backing *backing)
{
    struct fd_cache *cache = &host->process->fds;
    if (host->wait == POLLING)
        return -EINTR; /* it takes a notification, and one is on its way */
    fd_bits pinned = pinned_fds(host);
    if (pinned == ~(fd_bits)0)
        return -ENOMEM;
    while (pinned >> (cache->hand % FD_CACHE_SIZE) & 1)
        cache->hand++;
    int fd = (int)(cache->hand++ % FD_CACHE_SIZE);

    forget(host->process, fd);
    int error = lane_send_fd(host->process->lane, host->notification, backing->fd, fd);
    if (error)
        return error == -ENOENT || error == -ESRCH || error == -EINPROGRESS ? -EINTR : -ENOMEM;
    cache->ids[fd] = backing->id;
    if (backing->on_host)
        note_popularity(backing);
    else
        cache->in_memory |= (fd_bits)1 << fd;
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
    return find_fd(process, id) < FD_CACHE_SIZE;
}

bool fd_cache_pins(const struct host_process *process, uint64_t id)
{
    int fd = find_fd(process, id);
    list_for_each(host, &process->threads, struct host_thread, link) {
        if (fd < FD_CACHE_SIZE && (host->pinned_fds >> fd & 1) &&
            (host->wait != NOT_IN_CALL || LOAD_SHARED(host->mailbox->order_count)))
            return true;
    }
    return false;
}

int fd_cache_get(struct host_thread *host, const struct backing *backing)
{
    int fd = find_fd(host->process, backing->id);
    if (fd == FD_CACHE_SIZE)
        fd = lend(host, backing);
    if (fd >= 0)
        host->pinned_fds |= (fd_bits)1 << fd;
    return fd;
}

int fd_cache_get_reader(struct host_thread *host, struct backing *backing)
{
    backing->id |= READER_ID_BIT;
    if (fd_cache_has(host->process, backing->id))
        return fd_cache_get(host, backing);

    struct backing reader = *backing;
    struct warden_exchange exchange = {.request_fd = &backing->fd, .reply_fd = &reader.fd};
    if (warden_ask(REQUEST_MEMFD_READER, &exchange) < 0 || reader.fd < 0)
        return -ENOMEM;
    int lent = fd_cache_get(host, &reader);
    close(reader.fd);
    return lent;
}

void fd_cache_drop_memfds(struct host_thread *host)
{
    fd_bits recalled = host->process->fds.in_memory & ~pinned_fds(host);
    /* Those recalled are pinned until they are closed, and this call may yet need two. */
    for (int i = 0; i < 2 && __builtin_popcountll(~(recalled | pinned_fds(host))) < 2; i++)
        recalled &= recalled - 1;
    for (int fd = 0; fd < FD_CACHE_SIZE; fd++) {
        if (!(recalled >> fd & 1))
            continue;
        forget(host->process, fd);
        host_order(host,
                   (struct order){.kind = ORDER_HOST_CALL, .flags = SYS_close, .address = fd});
    }
    host->pinned_fds |= recalled;
}
