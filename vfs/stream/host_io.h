/*
 * Byte streams of the host: the caller's pipes and sockets, its terminal, outbound connections.
 *
 * No function here sleeps, and none changes the descriptor's O_NONBLOCK, which the caller may
 * share. Nothing is read ahead: the host gives up no more bytes than a guest has asked for.
 */
#pragma once

#include "base/loop.h"
#include "base/wait.h"
#include "vfs/io/ring.h"

/* How a descriptor is kept from blocking. */
enum host_kind {
    HOST_SOCKET,      /* MSG_DONTWAIT */
    HOST_NONBLOCKING, /* it has O_NONBLOCK, and is the sentry's alone */
    HOST_SHARED,      /* io_uring, or else a thread, which outlasts the stream */
    HOST_FILE,        /* it is always ready */
};

/* Private to host_io.c, but for `watch.fd` and `kind`. */
struct host_stream {
    struct watch watch;
    enum host_kind kind;
    struct wait_queue *queue;
    struct ring unread; /* taken from the host, but not yet by a guest */
    struct transfer *reading, *writing;
    bool needs_thread;
};

/*
 * `queue` is woken when the stream may have become ready, provided that its waiters subscribed
 * in the same call that saw -EAGAIN or polled. `fd` stays the caller's: close it after the release.
 */
void host_stream_init(struct host_stream *stream, int fd, enum host_kind kind,
                      struct wait_queue *queue);
void host_stream_release(struct host_stream *stream);
/* Is a thread still moving bytes? Until it is done, the stream cannot be released. */
bool host_stream_busy(const struct host_stream *stream);

/*
 * One attempt: the count, -EAGAIN, -EFAULT or the host's error. A read's `flags` may be MSG_PEEK;
 * others are ignored. A write may be short. -EPIPE raises no signal, in the guest or on the host.
 * Only a HOST_FILE may have a `pos`, which is as for host_file_read.
 */
MUST_CHECK long host_stream_read(struct host_stream *stream, struct io *to, int flags);
MUST_CHECK long host_stream_write(struct host_stream *stream, struct io *from, off_t *pos);

/* A read of a socket, straight into `ring`. Not to be mixed with the other kind. */
MUST_CHECK long host_socket_fill(struct host_stream *stream, struct ring *ring, size_t len);

/* The POLL* bits that hold now. */
unsigned host_stream_poll(struct host_stream *stream);

/* Drops bytes that a peek has returned. */
void host_stream_consume(struct host_stream *stream, size_t len);

/* For FIONREAD. Of what the host holds, only a socket's first 64 KiB are counted. */
size_t host_stream_available(struct host_stream *stream);

/* The same for a pipe, of which it takes up to 64 KiB so as to count them. */
size_t host_stream_read_ahead(struct host_stream *stream);

/* Sleeps, lock and all, until the host has every byte that was accepted. For the end of the run. */
void host_stream_flush(struct host_stream *stream);
/* Likewise, until a write is worth trying. */
void host_stream_await_room(struct host_stream *stream);

/* A file that is always ready, at `*pos`, which advances, or at the host's offset if that is NULL.
 */
MUST_CHECK long host_file_read(int fd, struct io *to, off_t *pos, size_t len);
