#include "helpers/http/stream/wire.h"

#include <errno.h>
#include <openssl/err.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include "base/host/descriptor.h"

#define RECORDS_BYTES (4 * SSL3_RT_MAX_PACKET_SIZE) /* what one call takes, or sends */

/* Room is watched for only when it is wanted, since a Unix socket reports it at every read. */
static int listen_for(struct wire *wire, bool wants_room)
{
    return watch_set(&wire->watch, EPOLLIN | EPOLLET | (wants_room ? EPOLLOUT : 0));
}

int wire_open(struct wire *wire, int fd, void (*ready)(struct watch *, unsigned))
{
    *wire = (struct wire){{.fd = fd, .ready = ready}, .can_read = true, .can_write = true};
    return listen_for(wire, true);
}

void wire_note(struct wire *wire, unsigned events)
{
    wire->can_read |= (events & (EPOLLIN | EPOLLHUP | EPOLLERR)) != 0;
    wire->can_write |= (events & (EPOLLOUT | EPOLLHUP | EPOLLERR)) != 0;
    wire->has_hung_up |= (events & EPOLLHUP) != 0;
}

void wire_close(struct wire *wire)
{
    watch_stop(&wire->watch);
    fd_close_at(&wire->watch.fd);
    SSL_free(wire->tls);
    queue_release(&wire->in);
    queue_release(&wire->out);
    *wire = (struct wire){.watch.fd = -1,
                          .has_ended = true,
                          .was_cut = wire->was_cut,
                          .is_deaf = true,
                          .is_shut = true};
}

/* The buffer gathers several records into one write. Reading ahead does the same for reads. */
bool wire_start_tls(struct wire *wire, SSL_CTX *context)
{
    BIO *buffer = BIO_new(BIO_f_buffer()), *socket = BIO_new_fd(wire->watch.fd, BIO_NOCLOSE);
    long len = (long)queue_len(&wire->in);

    if (!buffer || !socket || !(wire->tls = SSL_new(context))) {
        BIO_free(buffer);
        BIO_free(socket);
        return false;
    }
    SSL_set_bio(wire->tls, BIO_push(buffer, socket), buffer);
    SSL_set_mode(wire->tls, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
    SSL_set_read_ahead(wire->tls, true);
    SSL_set_default_read_buffer_len(wire->tls, RECORDS_BYTES);

    bool is_ready = BIO_set_write_buffer_size(buffer, RECORDS_BYTES) > 0 &&
                    (!len || BIO_set_buffer_read_data(buffer, queue_data(&wire->in), len) > 0);

    queue_release(&wire->in);
    wire->can_read = true; /* the handshake may read past its end, and no event would say so */
    return is_ready && listen_for(wire, true) == 0;
}

/* What read or write would have returned, with -errno. */
static long tls_result(struct wire *wire, int result)
{
    int error = result > 0 ? SSL_ERROR_NONE : SSL_get_error(wire->tls, result);

    if (error == SSL_ERROR_NONE || error == SSL_ERROR_ZERO_RETURN)
        return MAX(result, 0);
    if (error == SSL_ERROR_WANT_READ || error == SSL_ERROR_WANT_WRITE)
        return -EAGAIN;
    ERR_clear_error();
    return -ECONNRESET;
}

static long receive(struct wire *wire, char *room, size_t size)
{
    if (wire->tls)
        return tls_result(wire, SSL_read(wire->tls, room, (int)size));

    long len = read(wire->watch.fd, room, size);
    return len < 0 ? -errno : len;
}

static long transmit(struct wire *wire)
{
    size_t size = MIN(queue_len(&wire->out), GIB);

    if (wire->tls)
        return tls_result(wire, SSL_write(wire->tls, queue_data(&wire->out), (int)size));

    long len = write(wire->watch.fd, queue_data(&wire->out), size);
    return len < 0 ? -errno : len;
}

bool wire_fill(struct wire *wire)
{
    bool changed = false;

    while (wire->can_read && !wire->has_ended && queue_len(&wire->in) < WIRE_FULL) {
        size_t size = wire->tls ? SSL3_RT_MAX_PLAIN_LENGTH : WIRE_FULL;
        char *room = queue_reserve(&wire->in, size);
        long len = room ? receive(wire, room, size) : -ENOMEM;

        wire->can_read = len != -EAGAIN;
        wire->in.end += MAX(len, 0);
        wire->has_ended = wire->can_read && len <= 0;
        wire->was_cut = wire->has_ended && len;
        changed |= wire->can_read;
    }
    return changed;
}

static bool has_records(const struct wire *wire)
{
    return wire->tls && !wire->is_deaf && BIO_wpending(SSL_get_wbio(wire->tls)) > 0;
}

static long transmit_records(struct wire *wire)
{
    BIO *buffer = SSL_get_wbio(wire->tls);

    return BIO_flush(buffer) > 0 ? 0 : BIO_should_retry(buffer) ? -EAGAIN : -EPIPE;
}

bool wire_flush(struct wire *wire)
{
    size_t before = queue_len(&wire->out);

    while (wire->can_write && !wire->is_deaf && !wire_is_flushed(wire)) {
        bool is_text = queue_len(&wire->out);
        long len = is_text ? transmit(wire) ?: -EPIPE : transmit_records(wire);

        queue_drop(&wire->out, MAX(len, 0));
        wire->can_write = len != -EAGAIN;
        wire->is_deaf = wire->can_write && len < 0;
    }
    if (!wire->is_deaf)
        wire->is_deaf = listen_for(wire, !wire->can_write || (wire->tls && SSL_in_init(wire->tls)));
    if (wire->is_deaf)
        queue_drop(&wire->out, queue_len(&wire->out));
    return queue_len(&wire->out) != before;
}

bool wire_is_flushed(const struct wire *wire)
{
    return !queue_len(&wire->out) && !has_records(wire);
}

void wire_shut(struct wire *wire, bool is_whole)
{
    wire_flush(wire);
    if (wire->is_shut || !wire_is_flushed(wire))
        return;
    if (wire->tls && is_whole && !wire->is_deaf) {
        SSL_shutdown(wire->tls);
        ERR_clear_error();
        wire_flush(wire);
    }
    if ((wire->is_shut = wire_is_flushed(wire)))
        shutdown(wire->watch.fd, SHUT_WR);
}

bool wire_copy(struct wire *from, struct wire *to)
{
    size_t len = wire_is_full(to) ? 0 : queue_len(&from->in);

    queue_add(&to->out, queue_data(&from->in), len);
    queue_drop(&from->in, len);
    return len;
}
