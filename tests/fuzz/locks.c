/* A home's lock requests, each after a byte that gives its length. None reaches the decoy. */
#include <sys/file.h>

#include "abi/warden/home.h"
#include "helpers/commit/run/run.h"
#include "tests/fuzz/share.h"
#include "tests/fuzz/world.h"

static bool is_locked(const char *path)
{
    AUTO_CLOSE int fd = openat(AT_FDCWD, path, O_RDONLY);
    struct flock lock = {.l_type = F_WRLCK};

    REQUIRE(fcntl(fd, F_OFD_GETLK, &lock) == 0);
    return lock.l_type != F_UNLCK || flock(fd, LOCK_EX | LOCK_NB);
}

/* No input could guess an inode's number, so 0 stands for that of wherever the path leads. */
static void serve(struct share *share, const uint8_t *data, size_t len)
{
    AUTO_TEXT struct text reply = {0};
    struct {
        struct lock_request lock;
        char path[UINT8_MAX];
    } request = {0};
    struct stat st;

    memcpy(&request, data, len);
    if (!request.lock.ino && fstatat(share->root, request.path, &st, AT_EMPTY_PATH) == 0)
        request.lock.ino = st.st_ino;
    REQUIRE(locks_serve(share, (char *)&request, len, &reply) <= 0);
    REQUIRE(!reply.len || reply.len == sizeof(struct lock_span));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len)
{
    static struct share share;

    world_begin();
    share = (struct share){.path = share_make(), .in_step = true, .is_home = true};
    close(creat("../state/turn", 0600));
    REQUIRE(share_open(&share) == 0 && turns_open("../state/turn") == 0);
    for (const uint8_t *end = data + len; data < end && *data < end - data; data += 1 + *data)
        serve(&share, data + 1, *data);
    REQUIRE(!is_locked("../host") && !is_locked("../host/outside") &&
            !is_locked("../host/outside/decoy"));
    locks_end();
    REQUIRE(!is_locked("../host/share/file") && !is_locked("../state/turn"));
    close(share.root);
    share_check();
    world_end();
    return 0;
}
