#include "sentry/platform/loans.h"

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

void loans_lend_popular(struct lane *lane, struct loans *loans, uint64_t notification)
{
    while (loans->hand < popular_count &&
           lane_send_fd(lane, notification, popular[loans->hand].fd, (int)loans->hand) == 0) {
        loans->ids[loans->hand] = popular[loans->hand].id;
        loans->hand++;
    }
}

/* The loans that some thread's orders still name. A guest that lies about it misleads only itself.
 */
static loan_set pinned_loans(const struct host_thread *host)
{
    loan_set pinned = host->pinned_loans;
    list_for_each(other, &host->space->threads, struct host_thread, link) {
        if (other->pinned_loans && LOAD_SHARED(other->mailbox->order_count))
            pinned |= other->pinned_loans;
    }
    return pinned;
}

static void forget(struct space *space, int fd)
{
    uint64_t id = space->loans.ids[fd];
    list_for_each(host, &space->threads, struct host_thread, link) {
        uint64_t *note = &host->mailbox->loan_notes[id % LOAN_NOTES];
        if (id && LOAD_SHARED(*note) >> LOAN_NOTE_BITS == id)
            STORE_SHARED(*note, 0);
    }
    space->loans.ids[fd] = 0;
    space->loans.in_memory &= ~((loan_set)1 << fd);
    births_forget_loan(space, fd);
}

static int lend(struct host_thread *host, const struct backing *backing)
{
    struct loans *loans = &host->space->loans;
    if (host->wait == AT_THE_DESK)
        return -EINTR; /* it takes a notification, and one is on its way */
    loan_set pinned = pinned_loans(host);
    if (pinned == ~(loan_set)0)
        return -ENOMEM;
    while (pinned >> (loans->hand % LOAN_MAX) & 1)
        loans->hand++;
    int fd = (int)(loans->hand++ % LOAN_MAX);

    forget(host->space, fd);
    int error = lane_send_fd(host->space->lane, host->notification, backing->fd, fd);
    if (error)
        return error == -ENOENT || error == -ESRCH || error == -EINPROGRESS ? -EINTR : -ENOMEM;
    loans->ids[fd] = backing->id;
    if (backing->on_host)
        note_popularity(backing);
    else
        loans->in_memory |= (loan_set)1 << fd;
    return fd;
}

static int find_loan(const struct space *space, uint64_t id)
{
    int fd = 0;
    while (fd < LOAN_MAX && space->loans.ids[fd] != id)
        fd++;
    return fd;
}

bool loan_exists(const struct space *space, uint64_t id)
{
    return find_loan(space, id) < LOAN_MAX;
}

bool loan_is_pinned(const struct space *space, uint64_t id)
{
    int fd = find_loan(space, id);
    list_for_each(host, &space->threads, struct host_thread, link) {
        if (fd < LOAN_MAX && (host->pinned_loans >> fd & 1) &&
            (host->wait != NOT_IN_CALL || LOAD_SHARED(host->mailbox->order_count)))
            return true;
    }
    return false;
}

int loan_for(struct host_thread *host, const struct backing *backing)
{
    int fd = find_loan(host->space, backing->id);
    if (fd == LOAN_MAX)
        fd = lend(host, backing);
    if (fd >= 0)
        host->pinned_loans |= (loan_set)1 << fd;
    return fd;
}

int loan_for_reading(struct host_thread *host, struct backing *backing)
{
    backing->id |= READER_ID_BIT;
    if (loan_exists(host->space, backing->id))
        return loan_for(host, backing);

    struct backing reader = *backing;
    struct warden_exchange exchange = {.request_fd = &backing->fd, .reply_fd = &reader.fd};
    if (warden_ask(REQUEST_MEMFD_READER, &exchange) < 0 || reader.fd < 0)
        return -ENOMEM;
    int lent = loan_for(host, &reader);
    close(reader.fd);
    return lent;
}

void loans_recall_memory(struct host_thread *host)
{
    loan_set recalled = host->space->loans.in_memory & ~pinned_loans(host);
    /* Those recalled are pinned until they are closed, and this call may yet need two. */
    for (int i = 0; i < 2 && __builtin_popcountll(~(recalled | pinned_loans(host))) < 2; i++)
        recalled &= recalled - 1;
    for (int fd = 0; fd < LOAN_MAX; fd++) {
        if (!(recalled >> fd & 1))
            continue;
        forget(host->space, fd);
        host_order(host,
                   (struct order){.kind = ORDER_HOST_CALL, .flags = SYS_close, .address = fd});
    }
    host->pinned_loans |= recalled;
}
