/*
 * Each case makes one kind of call TIMES times, in the way that a fast path is meant for, and
 * checks the answers. tests/guest/test_fast_paths.py counts how many of them reach the sentry.
 */
#include <dirent.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "tests/guest/support.h"

#define TIMES 1000
#define REPEAT(...)                                                                                \
    for (int i = 0; i < TIMES; i++) {                                                              \
        __VA_ARGS__;                                                                               \
    }

static char byte;

TEST(mailbox)
{
    uid_t uid = geteuid();
    REPEAT(CHECK_EQ(syscall(SYS_geteuid), uid);
           mask_signal(i % 2 ? SIG_BLOCK : SIG_UNBLOCK, SIGHUP));
    CHECK(is_blocked(SIGHUP));
}

TEST(memo)
{
    struct stat st;
    CHECK_OK(close(make_file("f", "abc", 0644)));
    REPEAT(CHECK(syscall(SYS_stat, "f", &st) == 0 && st.st_size == 3);
           CHECK_ERRNO(syscall(SYS_open, "missing", O_RDONLY), ENOENT));
}

TEST(descriptor_lease)
{
    struct stat st;
    int fd = make_file("f", "abc", 0644);
    REPEAT(CHECK_EQ(lseek(fd, i % 3, SEEK_SET), i % 3);
           CHECK(read(fd, &byte, 1) == 1 && byte == 'a' + i % 3);
           CHECK(syscall(SYS_fstat, fd, &st) == 0 && st.st_size == 3));
}

TEST(listing)
{
    char records[4096];
    CHECK_OK(close(make_file("f", "", 0644)));
    REPEAT(int fd = CHECK_OK(open(".", O_RDONLY | O_DIRECTORY | O_NONBLOCK));
           CHECK(getdents64(fd, records, sizeof records) > 0);
           CHECK_EQ(getdents64(fd, records, sizeof records), 0); CHECK_OK(close(fd)));
}

TEST(journal)
{
    int fd = make_file("f", "", 0644);
    REPEAT(CHECK_EQ(write(fd, "a", 1), 1));
    REPEAT(CHECK_EQ(pwrite(fd, "b", 1, i), 1));
    CHECK_EQ(strspn(contents_of(fd), "b"), TIMES);
}

TEST(closes)
{
    int fd = make_file("f", "", 0644);
    REPEAT(CHECK_OK(close(fd)); CHECK_EQ(open("f", O_RDONLY), fd));
}

TEST(pipe_ring)
{
    struct pipe_ends ends = make_pipe();
    REPEAT(send_token(ends); await_token(ends));
}

TEST(socket_ring)
{
    int ends[2];
    CHECK_OK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
    REPEAT(CHECK_EQ(send(ends[0], "s", 1, 0), 1);
           CHECK(recv(ends[1], &byte, 1, 0) == 1 && byte == 's'));
}

TEST(socket_poll)
{
    int ends[2];
    CHECK_OK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
    struct pollfd entry = {ends[1], POLLIN | POLLPRI, 0};
    REPEAT(CHECK_EQ(send(ends[0], "s", 1, 0), 1);
           CHECK(poll(&entry, 1, -1) == 1 && entry.revents == POLLIN);
           CHECK_EQ(recv(ends[1], &byte, 1, 0), 1));
    CHECK_EQ(poll(&entry, 1, 0), 0);
    CHECK_EQ(send(ends[0], "s", 1, 0), 1);
    CHECK_OK(close(ends[0]));
    CHECK(poll(&entry, 1, 0) == 1 && entry.revents == (POLLIN | POLLHUP));
}

/*
 * For a seccomp profile to be judged by. Prints, for each call that a stub could answer, how many
 * of TIMES failed with EDOM. Those with an odd `i` pass 1 as their third argument, and the
 * others 2.
 */
HELPER(count_refusals)
{
    char bytes[256];
    int fd = CHECK_OK(open("/tmp/f", O_RDWR | O_CREAT, 0644));
    const struct {
        const char *name;
        long nr, first, second;
    } calls[] = {
        {"write", SYS_write, fd, (long)"ww"},
        {"pwrite64", SYS_pwrite64, fd, (long)"pp"},
        {"pread64", SYS_pread64, fd, (long)bytes},
        {"lseek", SYS_lseek, fd, 0},
        {"stat", SYS_stat, (long)"/tmp/f", (long)bytes},
        {"geteuid", SYS_geteuid, 0, 0},
    };
    for (size_t n = 0; n < ARRAY_SIZE(calls); n++) {
        int refused = 0;
        REPEAT(long result = syscall(calls[n].nr, calls[n].first, calls[n].second, 2L - i % 2, 0L);
               CHECK(result >= 0 || errno == EDOM); refused += result < 0);
        printf("%s %d\n", calls[n].name, refused);
    }
    struct stat st;
    CHECK_OK(fstat(fd, &st));
    printf("size %ld\n", st.st_size);
    return 0;
}
