/*
 * Whether io_uring would speed up outbound streams. A client and an echo server exchange bytes over
 * loopback TCP, with cordon's two patterns of I/O made by plain calls and then through a ring.
 *
 *   sentry   the client itself: one attempt that cannot block, and epoll if it would
 *   relay    between the client's socket pair and the server. With calls it peeks, sends, and takes
 *            what was sent. With a ring each direction has a buffer, and a request always open
 *
 * The two take turns. Each figure is the median of the rounds, in the CPU time of the thread that
 * stands for cordon, for one exchange.
 */
#include <err.h>
#include <errno.h>
#include <liburing.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "base/compiler.h"

#define ROUNDS      21
#define EXCHANGES   1000
#define CHUNK_BYTES (64 * KIB)

struct trial {
    size_t bytes;
    struct io_uring *ring; /* or NULL */
    int host, server, pair[2];
};

static long must(long result)
{
    if (result < 0)
        err(1, "a call failed");
    return result;
}

static double cpu_microseconds(void)
{
    struct timespec now;

    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

static void connect_over_loopback(struct trial *trial)
{
    struct sockaddr_in address = {AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int listener = (int)must(socket(AF_INET, SOCK_STREAM, 0));

    must(setsockopt(listener, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)));
    must(bind(listener, &address, sizeof address) ?: listen(listener, 1));
    must(getsockname(listener, &address, &(socklen_t){sizeof address}));
    trial->host = (int)must(socket(AF_INET, SOCK_STREAM, 0));
    must(setsockopt(trial->host, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)));
    must(connect(trial->host, &address, sizeof address));
    trial->server = (int)must(accept(listener, NULL, NULL));
    close(listener);
}

static void *serve(void *argument)
{
    const struct trial *trial = argument;
    static char bytes[CHUNK_BYTES];

    while (recv(trial->server, bytes, trial->bytes, MSG_WAITALL) > 0)
        must(send(trial->server, bytes, trial->bytes, 0));
    return NULL;
}

static void *ask_through_pair(void *argument)
{
    const struct trial *trial = argument;
    static char bytes[CHUNK_BYTES];

    for (int i = 0; i < EXCHANGES; i++) {
        must(send(trial->pair[1], bytes, trial->bytes, 0));
        must(recv(trial->pair[1], bytes, trial->bytes, MSG_WAITALL));
    }
    shutdown(trial->pair[1], SHUT_WR);
    return NULL;
}

static int watching(const int *fds, int count)
{
    int epoll = (int)must(epoll_create1(0));

    for (int i = 0; i < count; i++)
        must(epoll_ctl(epoll, EPOLL_CTL_ADD, fds[i],
                       &(struct epoll_event){.events = EPOLLIN | EPOLLOUT | EPOLLET}));
    return epoll;
}

struct outcome {
    size_t tag;
    int result;
};

static struct outcome submit_and_take(struct io_uring *ring)
{
    struct io_uring_cqe *completion = NULL;

    if (io_uring_submit_and_wait(ring, 1) < 0 || io_uring_wait_cqe(ring, &completion))
        errx(1, "the ring failed");

    struct outcome taken = {completion->user_data, completion->res};

    io_uring_cqe_seen(ring, completion);
    return taken;
}

/* The sentry's ring may only read and write, since no restriction can forbid MSG_FASTOPEN. */
static long attempt(const struct trial *trial, char *bytes, size_t len, bool writing)
{
    if (!trial->ring) {
        struct msghdr message = {.msg_iov = &(struct iovec){bytes, len}, .msg_iovlen = 1};
        long count = writing ? sendmsg(trial->host, &message, MSG_DONTWAIT)
                             : recvmsg(trial->host, &message, MSG_DONTWAIT);
        return count < 0 ? -errno : count;
    }

    struct io_uring_sqe *request = io_uring_get_sqe(trial->ring);

    io_uring_prep_rw(writing ? IORING_OP_WRITE : IORING_OP_READ, request, trial->host, bytes,
                     (unsigned)len, UINT64_MAX);
    request->rw_flags = RWF_NOWAIT;
    return submit_and_take(trial->ring).result;
}

static void be_sentry(const struct trial *trial)
{
    static char bytes[CHUNK_BYTES];
    int epoll = watching(&trial->host, 1);

    for (int i = 0; i < 2 * EXCHANGES; i++) {
        for (size_t left = trial->bytes; left;) {
            long count = attempt(trial, bytes, left, i % 2 == 0);

            if (count == -EAGAIN)
                epoll_wait(epoll, &(struct epoll_event){0}, 1, -1);
            else
                left -= must(count);
        }
    }
    close(epoll);
}

static void relay_by_calls(const int fds[2])
{
    static char bytes[CHUNK_BYTES];
    int epoll = watching(fds, 2);

    for (long len = -1; len;) {
        bool moved = false;

        for (int from = 0; len && from < 2; from++) {
            len = recv(fds[from], bytes, sizeof bytes, MSG_PEEK | MSG_DONTWAIT);
            if (len > 0 && (len = send(fds[!from], bytes, len, MSG_DONTWAIT)) > 0)
                moved = recv(fds[from], bytes, len, MSG_DONTWAIT) > 0;
        }
        if (len && !moved)
            epoll_wait(epoll, (struct epoll_event[2]){0}, 2, -1);
    }
    close(epoll);
}

static void relay_by_ring(const int fds[2], struct io_uring *ring)
{
    static char bytes[2][CHUNK_BYTES];
    bool sending[2] = {true, true};

    for (int started = 0;; started++) {
        struct outcome done = started < 2 ? (struct outcome){started, 1} : submit_and_take(ring);
        size_t from = done.tag;

        if (!must(done.result))
            return;

        struct io_uring_sqe *request = io_uring_get_sqe(ring);

        if ((sending[from] = !sending[from]))
            io_uring_prep_send(request, fds[!from], bytes[from], done.result, MSG_WAITALL);
        else
            io_uring_prep_recv(request, fds[from], bytes[from], CHUNK_BYTES, 0);
        request->user_data = from;
    }
}

static void be_relay(const struct trial *trial)
{
    const int fds[] = {trial->pair[0], trial->host};
    pthread_t client;

    pthread_create(&client, NULL, ask_through_pair, (void *)trial);
    if (trial->ring)
        relay_by_ring(fds, trial->ring);
    else
        relay_by_calls(fds);
    pthread_join(client, NULL);
}

static double measure(void (*be)(const struct trial *trial), size_t bytes, bool has_ring)
{
    struct io_uring ring;
    struct trial trial = {.bytes = bytes, .ring = has_ring ? &ring : NULL};
    pthread_t server;

    if (has_ring && io_uring_queue_init(4, &ring, 0))
        errx(1, "this host grants no io_uring");
    must(socketpair(AF_UNIX, SOCK_STREAM, 0, trial.pair));
    connect_over_loopback(&trial);
    pthread_create(&server, NULL, serve, &trial);

    double start = cpu_microseconds();

    be(&trial);

    double spent = cpu_microseconds() - start;

    shutdown(trial.host, SHUT_RDWR);
    pthread_join(server, NULL);
    if (has_ring)
        io_uring_queue_exit(&ring);
    close_range(STDERR_FILENO + 1, ~0U, 0);
    return spent / EXCHANGES;
}

static int compare(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static void row(const char *name, void (*be)(const struct trial *trial), size_t bytes)
{
    double spent[2][ROUNDS];

    for (int i = 0; i < 2 * ROUNDS; i++)
        spent[i % 2][i / 2] = measure(be, bytes, i % 2);
    for (int i = 0; i < 2; i++)
        qsort(spent[i], ROUNDS, sizeof(double), compare);
    printf("| %s, %zu bytes | %.1f µs | %.1f µs | %.2fx |\n", name, bytes, spent[0][ROUNDS / 2],
           spent[1][ROUNDS / 2], spent[1][ROUNDS / 2] / spent[0][ROUNDS / 2]);
}

int main(void)
{
    puts("| an exchange | calls | ring | ring over calls |\n|---|---|---|---|");
    row("sentry", be_sentry, 64);
    row("sentry", be_sentry, CHUNK_BYTES);
    row("relay", be_relay, 64);
    row("relay", be_relay, CHUNK_BYTES);
    return 0;
}
