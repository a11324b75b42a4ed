/* Takes a home's locks for the sentry, whose requests are not trusted: see abi/warden/home.h. */
#include <sys/file.h>

#include "abi/warden/home.h"
#include "helpers/commit/run/run.h"

/* From `at` up to the next edge, a holder has a lock of this type. */
struct edge {
    uint64_t at;
    int64_t type;
};

static struct holder {
    bool is_open;
    int fd;
    struct text edges; /* in order. They are kept only to bound the host kernel's memory */
} holders[LOCK_HOLDERS_MAX];

static size_t edge_bytes; /* of all holders */

static int lock_span(int fd, int command, struct lock_span *span)
{
    struct flock lock = {.l_type = (short)span->type, .l_start = span->start, .l_len = span->len};

    if (fcntl(fd, command, &lock))
        return errno == EACCES ? -EAGAIN : -errno;
    *span = (struct lock_span){lock.l_type, lock.l_start, lock.l_len};
    return 0;
}

static void add_edge(struct text *edges, int64_t *type, struct edge edge)
{
    if (edge.type != *type)
        text_append(edges, &edge, sizeof edge);
    *type = edge.type;
}

static void edges_after(const struct text *before, struct lock_span span, struct text *after)
{
    const struct edge *edges = (const void *)before->data;
    size_t count = before->len / sizeof *edges, i = 0;
    uint64_t start = span.start, end = span.len ? start + span.len : UINT64_MAX;
    int64_t type = F_UNLCK;

    for (; i < count && edges[i].at < start; i++)
        add_edge(after, &type, edges[i]);
    add_edge(after, &type, (struct edge){start, span.type});
    while (i < count && edges[i].at <= end)
        i++;
    add_edge(after, &type, (struct edge){end, i ? edges[i - 1].type : F_UNLCK});
    for (; i < count; i++)
        add_edge(after, &type, edges[i]);
}

static int lock_range(struct holder *holder, struct lock_span span)
{
    AUTO_TEXT struct text edges = {0};

    edges_after(&holder->edges, span, &edges);

    size_t bytes = edge_bytes - holder->edges.len + edges.len;
    int error = edges.failed || bytes > LOCK_RANGES_MAX * sizeof(struct edge[2])
                    ? -ENOLCK
                    : lock_span(holder->fd, F_OFD_SETLK, &span);

    if (error)
        return error;
    edge_bytes = bytes;
    text_release(&holder->edges);
    holder->edges = edges;
    edges = (struct text){0};
    return 0;
}

/* A guest may still have a descriptor that writes, of a file whose mode now forbids that. */
static int reopen_to_write(int fd, const struct stat *st)
{
    bool is_lent = S_ISREG(st->st_mode) && !(st->st_mode & S_IWUSR) && st->st_nlink == 1 &&
                   fchmod(fd, (st->st_mode & ACCESSPERMS) | S_IWUSR) == 0;
    int writable = open(path_printf("/proc/self/fd/%d", fd).text, O_RDWR | O_CLOEXEC);

    if (is_lent)
        fchmod(fd, st->st_mode & ALLPERMS);
    return writable;
}

/* An exclusive record lock takes a descriptor that can write, though nothing is written. */
static int open_holder(struct share *share, const struct lock_request *request, const char *path)
{
    int fd = path_is_clean(path) ? share_read(share, path) : -EINVAL;
    struct stat st;

    share_leave(share);
    if (fd < 0)
        return fd == -ENOENT || fd == -EINVAL ? -ESTALE : fd;
    if (fstat(fd, &st) || st.st_ino != request->ino) {
        close(fd);
        return -ESTALE;
    }

    int writable = request->action == LOCK_ACTION_WHOLE ? -1 : reopen_to_write(fd, &st);

    if (writable >= 0)
        close(fd);
    holders[request->holder] =
        (struct holder){.is_open = true, .fd = writable >= 0 ? writable : fd};
    return 0;
}

static void close_holder(struct holder *holder)
{
    if (holder->is_open)
        close(holder->fd);
    holder->is_open = false;
    edge_bytes -= holder->edges.len;
    text_release(&holder->edges);
}

void locks_end(void)
{
    for (size_t i = 0; i < ARRAY_SIZE(holders); i++)
        close_holder(&holders[i]);
    turns_close();
}

static int lock_whole(int fd, int64_t type)
{
    int operation = type == F_WRLCK ? LOCK_EX : type == F_RDLCK ? LOCK_SH : LOCK_UN;

    return flock(fd, operation | LOCK_NB) ? -errno : 0;
}

static bool span_is_valid(struct lock_span span)
{
    return (span.type == F_RDLCK || span.type == F_WRLCK || span.type == F_UNLCK) &&
           span.start >= 0 && span.len >= 0;
}

static int serve_holder(struct share *share, struct lock_request request, const char *path,
                        struct text *reply)
{
    struct holder *holder = &holders[request.holder];
    int error = request.span.type == F_UNLCK ? 0 : turns_admit_locker();

    if (!error && !holder->is_open)
        error = open_holder(share, &request, path);
    if (request.action != LOCK_ACTION_TEST)
        return error
                   ?: request.action == LOCK_ACTION_SET ? lock_range(holder, request.span)
                                                        : lock_whole(holder->fd, request.span.type);
    if (error == -EAGAIN) /* another run's reservation is in the way */
        request.span = (struct lock_span){.type = F_WRLCK};
    else if (error || (error = lock_span(holder->fd, F_OFD_GETLK, &request.span)))
        return error;
    text_append(reply, &request.span, sizeof request.span);
    return 0;
}

int locks_serve(struct share *share, const char *payload, size_t len, struct text *reply)
{
    struct lock_request request;

    if (!share->is_home || len <= sizeof request || len > sizeof request + PATH_MAX ||
        payload[len - 1])
        return -EINVAL;
    memcpy(&request, payload, sizeof request);
    if (request.action > LOCK_ACTION_CLOSE)
        return turns_serve(request.action);
    if (request.holder >= LOCK_HOLDERS_MAX || !span_is_valid(request.span))
        return -EINVAL;
    if (request.action != LOCK_ACTION_CLOSE)
        return serve_holder(share, request, payload + sizeof request, reply);
    close_holder(&holders[request.holder]);
    return 0;
}
