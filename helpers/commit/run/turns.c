/*
 * The runs that share a home agree by locks on the bytes of one file: on whose turn it is to change
 * names, and on whether one of them may reserve all the locks of the guests.
 *
 * Nobody can take a lock from a run that has been stopped. So the file's size says which byte is
 * the turn, and its time when that was last taken. To pass over a run is to make the file longer.
 */
#include "abi/warden/home.h"
#include "helpers/commit/run/run.h"

/* How long a run that has had its turn leaves the next one to those who wait. */
#define COURTESY (2 * LOCK_RETRY_MAX)

/* A turn or a reservation that lasts so long is that of a run that has been stopped. */
#define PATIENCE (10 * SECOND)
#define WAIT_MIN SECOND /* all the same, since the clock may have jumped */

enum {
    BYTE_WANTED,  /* each run that waits for the turn has a shared lock on it */
    BYTE_LOCKERS, /* and on this, each whose guests have asked for a lock */
    BYTE_RESERVED,
    BYTE_FIRST_TURN,
};

/* A run has one home. */
static int file = -1;
static nanos turn_ended, turn_wanted;

int turns_open(const char *path)
{
    file = open(path, O_RDWR | O_NOFOLLOW | O_CLOEXEC);
    return file < 0 ? complain_errno(-errno, "cannot open %s", path) : 0;
}

static int lock_bytes(off_t start, off_t len, short type)
{
    struct flock lock = {.l_type = type, .l_start = start, .l_len = len};

    return fcntl(file, F_OFD_SETLK, &lock) ? -errno : 0;
}

/* To close it is not enough, since the broker has inherited it. */
void turns_close(void)
{
    lock_bytes(0, 0, F_UNLCK);
    fd_close_at(&file);
    file = -1;
}

static bool another_has(off_t byte)
{
    struct flock lock = {.l_type = F_WRLCK, .l_start = byte, .l_len = 1};

    return fcntl(file, F_OFD_GETLK, &lock) || lock.l_type != F_UNLCK;
}

static void pass_over_if_stopped(const struct stat *st)
{
    turn_wanted = turn_wanted ?: time_now();
    if (time_now() - turn_wanted < WAIT_MIN ||
        llabs(time_real() - timespec_to_nanos(st->st_mtim)) < PATIENCE)
        return;
    if (ftruncate(file, st->st_size + 1) == 0)
        notice("another run that uses this home has stopped in its turn; going on without it");
}

static int try_turn(void)
{
    struct stat st, after;

    if (fstat(file, &st))
        return -errno;

    int error = lock_bytes(BYTE_FIRST_TURN + st.st_size, 1, F_WRLCK);

    if (error == -EAGAIN)
        pass_over_if_stopped(&st);
    if (error)
        return error;
    futimens(file, NULL);
    if (fstat(file, &after) == 0 && after.st_size == st.st_size)
        return 0;
    lock_bytes(BYTE_FIRST_TURN, 0, F_UNLCK);
    return -EAGAIN;
}

static int take_turn(void)
{
    bool gives_way = time_now() - turn_ended < COURTESY && another_has(BYTE_WANTED);
    int error = gives_way ? -EAGAIN : try_turn();

    lock_bytes(BYTE_WANTED, 1, error == -EAGAIN ? F_RDLCK : F_UNLCK);
    return error;
}

static int end_turn(void)
{
    turn_ended = time_now();
    turn_wanted = 0;
    return lock_bytes(BYTE_FIRST_TURN, 0, F_UNLCK);
}

/* Here and in turns_admit_locker, each side locks and then looks. So one of them sees the other. */
static int reserve(void)
{
    int error = lock_bytes(BYTE_RESERVED, 1, F_WRLCK);

    if (error || !another_has(BYTE_LOCKERS))
        return error;
    lock_bytes(BYTE_RESERVED, 1, F_UNLCK);
    return -EAGAIN;
}

int turns_admit_locker(void)
{
    static bool is_admitted, told;
    static nanos since;

    if (is_admitted)
        return 0;

    int error = lock_bytes(BYTE_LOCKERS, 1, F_RDLCK);

    if (error || (is_admitted = !another_has(BYTE_RESERVED)))
        return error;
    since = since ?: time_now();
    if (time_now() - since < PATIENCE)
        return -EBUSY;
    if (!told)
        notice("another run has all the locks in this home; it may be stopped, or its disk full");
    told = true;
    return -EAGAIN;
}

int turns_serve(uint32_t action)
{
    switch (action) {
    case LOCK_ACTION_TAKE_TURN:
        return take_turn();
    case LOCK_ACTION_END_TURN:
        return end_turn();
    case LOCK_ACTION_RESERVE:
        return reserve();
    case LOCK_ACTION_END_RESERVATION:
        return lock_bytes(BYTE_RESERVED, 1, F_UNLCK);
    default:
        return -EINVAL;
    }
}
