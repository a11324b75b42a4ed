/* Takes a home's locks for the sentry, whose requests are not trusted: see abi/warden/home.h. */
#include <sys/file.h>

#include "abi/warden/home.h"
#include "helpers/commit/run/run.h"

/* How long a run that has had its turn leaves the next one to those who wait. */
#define COURTESY (2 * LOCK_RETRY_MAX)

/* The bytes of a home's file of turns. */
enum {
    BYTE_TURN,
    BYTE_WANTED, /* each run that waits has a shared lock on it */
};

/* A run has one home. */
static int turn_file = -1;
static nanos turn_ended;

static struct holder {
    bool is_open;
    int fd;
} holders[LOCK_HOLDERS_MAX];

static int lock_span(int fd, int command, struct lock_span *span)
{
    struct flock lock = {.l_type = (short)span->type, .l_start = span->start, .l_len = span->len};

    if (fcntl(fd, command, &lock))
        return errno == EACCES ? -EAGAIN : -errno;
    *span = (struct lock_span){lock.l_type, lock.l_start, lock.l_len};
    return 0;
}

static int lock_byte(int byte, int type)
{
    return lock_span(turn_file, F_OFD_SETLK, &(struct lock_span){type, byte, 1});
}

int turn_open(const char *path)
{
    turn_file = open(path, O_RDWR | O_NOFOLLOW | O_CLOEXEC);
    return turn_file < 0 ? complain_errno(-errno, "cannot open %s", path) : 0;
}

static bool should_give_way(void)
{
    struct lock_span wanted = {F_WRLCK, BYTE_WANTED, 1};

    return time_now() - turn_ended < COURTESY && lock_span(turn_file, F_OFD_GETLK, &wanted) == 0 &&
           wanted.type != F_UNLCK;
}

static int turn_take(void)
{
    int error = should_give_way() ? -EAGAIN : lock_byte(BYTE_TURN, F_WRLCK);

    lock_byte(BYTE_WANTED, error == -EAGAIN ? F_RDLCK : F_UNLCK);
    return error;
}

static int turn_end(void)
{
    turn_ended = time_now();
    lock_byte(BYTE_WANTED, F_UNLCK);
    return lock_byte(BYTE_TURN, F_UNLCK);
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

    int writable = request->action == LOCK_ACTION_WHOLE
                       ? -1
                       : open(path_printf("/proc/self/fd/%d", fd).text, O_RDWR | O_CLOEXEC);

    if (writable >= 0)
        close(fd);
    holders[request->holder] = (struct holder){true, writable >= 0 ? writable : fd};
    return 0;
}

static void close_holder(struct holder *holder)
{
    if (holder->is_open)
        close(holder->fd);
    holder->is_open = false;
}

void locks_end(void)
{
    for (size_t i = 0; i < ARRAY_SIZE(holders); i++)
        close_holder(&holders[i]);
    if (turn_file >= 0)
        turn_end();
}

static int lock_whole(int fd, int64_t type)
{
    int operation = type == F_WRLCK ? LOCK_EX : type == F_RDLCK ? LOCK_SH : LOCK_UN;

    return flock(fd, operation | LOCK_NB) ? -errno : 0;
}

int locks_serve(struct share *share, const char *payload, size_t len, struct text *reply)
{
    struct lock_request request;

    if (!share->is_home || len <= sizeof request || len > sizeof request + PATH_MAX ||
        payload[len - 1])
        return -EINVAL;
    memcpy(&request, payload, sizeof request);
    if (request.action == LOCK_ACTION_TAKE_TURN || request.action == LOCK_ACTION_END_TURN)
        return request.action == LOCK_ACTION_TAKE_TURN ? turn_take() : turn_end();
    if (request.holder >= LOCK_HOLDERS_MAX || request.action > LOCK_ACTION_CLOSE)
        return -EINVAL;

    struct holder *holder = &holders[request.holder];

    if (request.action == LOCK_ACTION_CLOSE) {
        close_holder(holder);
        return 0;
    }

    int error = holder->is_open ? 0 : open_holder(share, &request, payload + sizeof request);

    if (error || request.action == LOCK_ACTION_WHOLE)
        return error ?: lock_whole(holder->fd, request.span.type);
    if (request.action == LOCK_ACTION_SET)
        return lock_span(holder->fd, F_OFD_SETLK, &request.span);
    error = lock_span(holder->fd, F_OFD_GETLK, &request.span);
    text_append(reply, &request.span, sizeof request.span);
    return error;
}
