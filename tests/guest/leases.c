/*
 * What the stub answers by itself must never be stale. Each case repeats a call until cordon has
 * surely leased it, has another process make a change, and asks again.
 */
#include <dirent.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "tests/guest/support.h"

#define OFTEN(...)                                                                                 \
    for (int time_ = 0; time_ < 12; time_++) {                                                     \
        __VA_ARGS__;                                                                               \
    }
#define ELSEWHERE(...) CHECK_EXITED(CHILD(__VA_ARGS__), 0)

static struct stat status_of(const char *path)
{
    struct stat st;
    OFTEN(CHECK_OK(stat(path, &st)));
    return st;
}

static void check_missing(const char *path, int error)
{
    OFTEN(CHECK_ERRNO(stat(path, &(struct stat){0}), error);
          CHECK_ERRNO(open(path, O_RDONLY), error); CHECK_ERRNO(access(path, F_OK), error));
}

static void check_contents(int fd, const char *text)
{
    OFTEN(CHECK_STREQ(contents_of(fd), text));
}

/* ---- Memos. ---- */

TEST(a_name_that_appears_and_goes_is_seen)
{
    check_missing("d/f", ENOENT);
    ELSEWHERE(CHECK_OK(mkdir("d", 0755)));
    check_missing("d/f", ENOENT);
    ELSEWHERE(make_file("d/f", "abc", 0644));
    CHECK_EQ(status_of("d/f").st_size, 3);
    ELSEWHERE(CHECK_OK(unlink("d/f")));
    check_missing("d/f", ENOENT);
}

TEST(changed_attributes_are_seen_under_every_name)
{
    int fd = make_file("f", "abc", 0644);
    CHECK_OK(mkdir("d", 0755));
    CHECK_OK(link("f", "d/g"));
    CHECK_EQ(status_of("d/g").st_nlink, 2);
    ELSEWHERE(CHECK_OK(chmod("f", 0600)));
    CHECK_EQ(status_of("d/g").st_mode & ALLPERMS, 0600);
    ELSEWHERE(CHECK_EQ(pwrite(fd, "x", 1, 9), 1));
    CHECK_EQ(status_of("d/g").st_size, 10);
    ELSEWHERE(CHECK_OK(unlink("f")));
    CHECK_EQ(status_of("d/g").st_nlink, 1);
}

TEST(a_moved_ancestor_or_a_replaced_link_is_seen)
{
    CHECK_OK(mkdir("a", 0755));
    CHECK_OK(mkdir("a/b", 0755));
    make_file("a/b/f", "abc", 0644);
    CHECK_OK(symlink("a", "l"));
    status_of("a/b/f");
    status_of("l/b/f");
    ELSEWHERE(CHECK_OK(symlink("nowhere", "m")); CHECK_OK(rename("m", "l")));
    check_missing("l/b/f", ENOENT);
    status_of("a/b/f");
    ELSEWHERE(CHECK_OK(rename("a", "z")));
    check_missing("a/b/f", ENOENT);
}

TEST(a_relative_path_follows_the_working_directory)
{
    CHECK_OK(mkdir("d", 0755));
    make_file("f", "abc", 0644);
    make_file("d/f", "abcde", 0644);
    CHECK_EQ(status_of("f").st_size, 3);
    CHECK_OK(chdir("d"));
    CHECK_EQ(status_of("f").st_size, 5);
}

TEST(a_lookup_follows_credentials_and_permissions)
{
    CHECK_OK(chmod(".", 0777));
    if (geteuid() == 0) {
        CHECK_OK(mkdir("private", 0700));
        make_file("private/f", "abc", 0644);
        status_of("private/f");
        CHECK_OK(setresuid(1234, 1234, 1234));
        check_missing("private/f", EACCES);
    }
    CHECK_OK(mkdir("a", 0755));
    CHECK_OK(mkdir("a/b", 0755));
    make_file("a/b/f", "abc", 0644);
    status_of("a/b/f");
    ELSEWHERE(CHECK_OK(chmod("a", 0600)));
    check_missing("a/b/f", EACCES);
    CHECK_OK(chmod("a", 0700));
}

TEST(lookups_stay_right_when_there_are_more_than_can_be_kept)
{
    char name[64];
    for (int round = 0; round < 3; round++) {
        for (int i = 0; i < 3000; i++) {
            struct stat st;
            snprintf(name, sizeof name, "%d", i);
            if (round == 0) {
                int fd = make_file(name, "", 0644);
                CHECK_OK(ftruncate(fd, i));
                CHECK_OK(close(fd));
            }
            CHECK_OK(stat(name, &st));
            CHECK_EQ(st.st_size, i);
        }
    }
}

/* ---- Files. ---- */

TEST(a_reader_sees_writes_truncation_and_mappings)
{
    int fd = make_file("f", "abc", 0644);
    int reader = CHECK_OK(open("f", O_RDONLY));
    check_contents(reader, "abc");
    ELSEWHERE(OFTEN(CHECK_EQ(pwrite(fd, "X", 1, 1), 1)));
    check_contents(reader, "aXc");
    ELSEWHERE(CHECK_EQ(pwrite(fd, "def", 3, 3), 3));
    check_contents(reader, "aXcdef");
    ELSEWHERE(CHECK_OK(ftruncate(fd, 2)));
    check_contents(reader, "aX");
    ELSEWHERE(*(char *)CHECK_OK(mmap(NULL, 2, READ_WRITE, MAP_SHARED, fd, 0)) = 'M');
    check_contents(reader, "MX");
}

TEST(an_overwrite_moves_the_modification_time)
{
    int fd = make_file("f", "abc", 0644);
    OFTEN(CHECK_EQ(pwrite(fd, "x", 1, 0), 1));
    ELSEWHERE(CHECK_OK(futimens(fd, (struct timespec[]){{1000, 0}, {1000, 0}})));
    CHECK_EQ(status_of("f").st_mtime, 1000);
    OFTEN(CHECK_EQ(pwrite(fd, "y", 1, 0), 1));
    struct timespec before = status_of("f").st_mtim;
    CHECK(before.tv_sec > 1000);
    /* Linux may stamp by a coarse clock, so this takes until that has ticked. */
    for (struct timespec now = before; now.tv_nsec == before.tv_nsec; now = status_of("f").st_mtim)
        CHECK_EQ(pwrite(fd, "z", 1, 0), 1);
}

TEST(processes_that_share_a_position_take_each_byte_once)
{
    enum {
        WORDS = 20000
    };
    int fd = make_file("f", "", 0644);
    for (int i = 0; i < WORDS; i++)
        CHECK_EQ(write(fd, &i, sizeof i), sizeof i);
    CHECK_EQ(lseek(fd, 0, SEEK_SET), 0);
    char *taken = map_shared(WORDS / PAGE_BYTES + 1);
    pid_t readers[3];
    for (size_t r = 0; r < ARRAY_SIZE(readers); r++)
        readers[r] = CHILD(for (int i; read(fd, &i, sizeof i) == sizeof i;)
                               __atomic_add_fetch(&taken[i], 1, __ATOMIC_SEQ_CST));
    for (size_t r = 0; r < ARRAY_SIZE(readers); r++)
        CHECK_EXITED(readers[r], 0);
    for (int i = 0; i < WORDS; i++)
        CHECK_EQ(taken[i], 1);
}

TEST(overwrites_are_not_lost_while_the_file_is_moved_to_be_mapped)
{
    enum {
        WORDS = 1000
    };
    for (int round = 0; round < 20; round++) {
        int words[WORDS] = {0};
        int fd = CHECK_OK(open(".", O_TMPFILE | O_RDWR, 0644));
        CHECK_EQ(write(fd, words, sizeof words), sizeof words);
        pid_t mapper = CHILD(CHECK_OK(mmap(NULL, sizeof words, PROT_READ, MAP_SHARED, fd, 0)));
        for (int i = 0; i < WORDS; i++)
            CHECK_EQ(pwrite(fd, &i, sizeof i, i * sizeof i), sizeof i);
        CHECK_EXITED(mapper, 0);
        CHECK_EQ(pread(fd, words, sizeof words, 0), sizeof words);
        for (int i = 0; i < WORDS; i++)
            CHECK_EQ(words[i], i);
    }
}

TEST(append_mode_seals_and_limits_end_overwriting)
{
    int fd = make_file("f", "abc", 0644);
    OFTEN(CHECK_EQ(lseek(fd, 0, SEEK_SET), 0); CHECK_EQ(write(fd, "a", 1), 1));
    ELSEWHERE(CHECK_OK(fcntl(fd, F_SETFL, O_APPEND)));
    CHECK_EQ(write(fd, "d", 1), 1);
    check_contents(fd, "abcd");

    int memory = CHECK_OK(memfd_create("m", MFD_ALLOW_SEALING));
    OFTEN(CHECK_EQ(pwrite(memory, "abc", 3, 0), 3));
    ELSEWHERE(CHECK_OK(fcntl(memory, F_ADD_SEALS, F_SEAL_WRITE)));
    CHECK_ERRNO(pwrite(memory, "abc", 3, 0), EPERM);

    int limited = make_file("g", "abc", 0644);
    OFTEN(CHECK_EQ(pwrite(limited, "abc", 3, 0), 3));
    CHECK_OK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){2, 2}));
    CHECK_EQ(pwrite(limited, "abc", 3, 0), 2);
}

TEST(a_watch_added_later_hears_of_a_write)
{
    int fd = make_file("f", "abc", 0644);
    int watcher = CHECK_OK(inotify_init1(IN_NONBLOCK));
    OFTEN(CHECK_EQ(pwrite(fd, "x", 1, 0), 1));
    ELSEWHERE(CHECK_OK(inotify_add_watch(watcher, ".", IN_MODIFY)));
    CHECK_EQ(pwrite(fd, "y", 1, 0), 1);
    CHECK(read(watcher, (char[256]){0}, 256) > 0);
}

TEST(closing_a_file_releases_its_lock_to_a_waiter)
{
    int fd = make_file("f", "abc", 0644);
    check_contents(fd, "abc");
    CHECK_OK(flock(fd, LOCK_EX));
    check_contents(fd, "abc");
    volatile bool *locked = map_shared(1);
    pid_t waiter = CHILD(CHECK_OK(close(fd));
                         CHECK_OK(flock(CHECK_OK(open("f", O_RDONLY)), LOCK_EX)); *locked = true);
    wait_until_asleep(waiter);
    CHECK_OK(close(fd));
    while (!*locked)
        sched_yield();
    CHECK_EXITED(waiter, 0);
}

TEST(a_closed_descriptor_is_closed_for_every_purpose)
{
    int fd = make_file("f", "abc", 0644);
    check_contents(fd, "abc");
    CHECK_OK(close(fd));
    CHECK_ERRNO(read(fd, &(char){0}, 1), EBADF);
    CHECK_ERRNO(close(fd), EBADF);
    CHECK_EQ(open("f", O_RDONLY), fd);
    CHECK_OK(close(fd));
    CHECK_EQ(open("f", O_RDONLY), fd);
}

/* ---- Pipes and sockets. ---- */

static struct pipe_ends make_connection(void)
{
    int fds[2];
    CHECK_OK(socketpair(AF_UNIX, SOCK_STREAM, 0, fds));
    return (struct pipe_ends){fds[0], fds[1]};
}

static struct pipe_ends warmed(struct pipe_ends ends)
{
    OFTEN(send_token(ends); await_token(ends));
    return ends;
}

TEST(the_end_of_a_stream_wakes_a_reader_and_stops_a_writer)
{
    signal(SIGPIPE, SIG_IGN);
    struct pipe_ends kinds[] = {warmed(make_pipe()), warmed(make_connection())};
    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
        pid_t reader = CHILD(
            warmed(kinds[i]); CHECK_OK(close(kinds[i].write)); raise(SIGSTOP);
            CHECK_ERRNO(recv(kinds[i].read, &(char){0}, 1, MSG_DONTWAIT), i ? EAGAIN : ENOTSOCK);
            CHECK_EQ(read(kinds[i].read, &(char){0}, 1), 0));
        wait_status(reader, WUNTRACED);
        CHECK_OK(kill(reader, SIGCONT));
        wait_until_asleep(reader);
        CHECK_OK(close(kinds[i].write));
        CHECK_EXITED(reader, 0);
    }
    struct pipe_ends ends = warmed(make_pipe());
    CHECK_OK(close(ends.read));
    CHECK_ERRNO(write(ends.write, "x", 1), EPIPE);
    ends = warmed(make_connection());
    ELSEWHERE(CHECK_OK(shutdown(ends.write, SHUT_WR)));
    CHECK_ERRNO(write(ends.write, "x", 1), EPIPE);
}

TEST(a_wait_outlasts_a_close_by_a_process_that_shares_the_descriptors)
{
    struct pipe_ends ends = warmed(make_pipe());
    pid_t reader = getpid();
    pid_t closer = (pid_t)CHECK_OK(syscall(SYS_clone, CLONE_FILES | SIGCHLD, 0, 0, 0, 0));
    if (!closer) {
        wait_until_asleep(reader);
        CHECK_OK(close(ends.read));
        send_token(ends);
        _exit(0);
    }
    await_token(ends);
    CHECK_EXITED(closer, 0);
}

TEST(poll_and_flags_apply_to_a_busy_pipe)
{
    struct pipe_ends ends = warmed(make_pipe());
    pid_t poller = CHILD(CHECK_EQ(poll(&(struct pollfd){ends.read, POLLIN, 0}, 1, -1), 1));
    wait_until_asleep(poller);
    send_token(ends);
    CHECK_EXITED(poller, 0);
    int queued;
    CHECK_OK(ioctl(ends.read, FIONREAD, &queued));
    CHECK_EQ(queued, 1);
    await_token(ends);
    ELSEWHERE(CHECK_OK(fcntl(ends.read, F_SETFL, O_NONBLOCK)));
    OFTEN(CHECK_ERRNO(read(ends.read, &(char){0}, 1), EAGAIN));
}

TEST(a_signal_interrupts_a_wait_on_a_busy_pipe)
{
    struct pipe_ends ends = make_pipe();
    handle(SIGUSR1, record_signal, 0);
    pid_t reader = CHILD(warmed(ends); CHECK_ERRNO(read(ends.read, &(char){0}, 1), EINTR));
    wait_until_asleep(reader);
    CHECK_OK(kill(reader, SIGUSR1));
    CHECK_EXITED(reader, 0);
}

TEST(a_waiting_write_fills_a_busy_pipe_for_whoever_looks)
{
    static char bytes[48 * 1024];
    struct pipe_ends ends = make_pipe();
    int capacity = CHECK_OK(fcntl(ends.write, F_GETPIPE_SZ)), queued = 0;
    pid_t writer =
        CHILD(warmed(ends); CHECK_EQ(write(ends.write, bytes, sizeof bytes), sizeof bytes);
              CHECK_EQ(write(ends.write, bytes, sizeof bytes), sizeof bytes));
    wait_until_asleep(writer);
    while (queued < capacity)
        CHECK_OK(ioctl(ends.read, FIONREAD, &queued));
    CHECK_EQ(read(ends.read, bytes, sizeof bytes), sizeof bytes);
    CHECK_EXITED(writer, 0);
}

struct record {
    int writer, serial;
    char fill[1016];
};

static void write_records(int fd, int writer, int count)
{
    struct record record = {.writer = writer};
    memset(record.fill, writer, sizeof record.fill);
    for (; record.serial < count; record.serial++)
        CHECK_EQ(write(fd, &record, sizeof record), sizeof record);
}

TEST(small_writes_from_many_processes_stay_whole_and_in_order)
{
    enum {
        WRITERS = 3,
        RECORDS = 3000
    };
    struct pipe_ends ends = make_pipe();
    int next[WRITERS] = {0};
    for (int writer = 0; writer < WRITERS; writer++)
        CHILD(write_records(ends.write, writer, RECORDS));
    for (int i = 0; i < WRITERS * RECORDS; i++) {
        struct record record;
        CHECK_EQ(read(ends.read, &record, sizeof record), sizeof record);
        CHECK_EQ(record.serial, next[record.writer]++);
        CHECK(record.fill[0] == record.writer &&
              record.fill[sizeof record.fill - 1] == record.writer);
        if (i % 7 == 0)
            CHECK_OK(ioctl(ends.read, FIONREAD, &(int){0}));
    }
}

TEST(a_long_stream_arrives_intact)
{
    enum {
        WORDS = 50000,
        ROUNDS = 40
    };
    static uint32_t words[WORDS];
    struct pipe_ends kinds[] = {make_pipe(), make_connection()};
    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
        pid_t writer = CHILD(for (uint32_t round = 0; round < ROUNDS; round++) {
            for (uint32_t w = 0; w < WORDS; w++)
                words[w] = round * WORDS + w;
            CHECK_EQ(write(kinds[i].write, words, sizeof words), sizeof words);
        });
        FILE *stream = fdopen(kinds[i].read, "r");
        for (uint32_t expected = 0, word; expected < WORDS * ROUNDS; expected++)
            CHECK(fread_unlocked(&word, sizeof word, 1, stream) == 1 && word == expected);
        CHECK_EXITED(writer, 0);
    }
}

TEST(epoll_follows_what_is_written_read_and_watched)
{
    struct pipe_ends a = warmed(make_pipe()), b = warmed(make_connection());
    struct epoll_event events[4];
    int epoll = CHECK_OK(epoll_create1(0));
    CHECK_OK(epoll_ctl(epoll, EPOLL_CTL_ADD, a.read, &(struct epoll_event){EPOLLIN, {.u64 = 1}}));
    OFTEN(CHECK_EQ(epoll_wait(epoll, events, 4, 0), 0));
    ELSEWHERE(send_token(a); send_token(b));
    OFTEN(CHECK_EQ(epoll_wait(epoll, events, 4, 0), 1); CHECK_EQ(events[0].data.u64, 1));
    ELSEWHERE(CHECK_OK(
        epoll_ctl(epoll, EPOLL_CTL_ADD, b.read, &(struct epoll_event){EPOLLIN, {.u64 = 2}})));
    OFTEN(CHECK_EQ(epoll_wait(epoll, events, 4, 0), 2));
    await_token(a);
    OFTEN(CHECK_EQ(epoll_wait(epoll, events, 4, 0), 1); CHECK_EQ(events[0].data.u64, 2));
    await_token(b);
    CHECK_EQ(epoll_wait(epoll, events, 4, 0), 0);
    CHECK_OK(close(a.write));
    CHECK_EQ(epoll_wait(epoll, events, 4, 0), 1);
    CHECK_EQ(events[0].events, EPOLLHUP);
}

/* ---- The journal. Each change is made before `done` is set, and with no call after it. ---- */

#define QUIETLY(...)                                                                               \
    ({                                                                                             \
        volatile bool *done = map_shared(1);                                                       \
        pid_t pid = CHILD(__VA_ARGS__; *done = true; for (;;) sched_yield());                      \
        while (!*done)                                                                             \
            sched_yield();                                                                         \
        pid;                                                                                       \
    })

TEST(what_a_sole_writer_appends_is_seen_at_once_and_survives_it)
{
    check_missing("f", ENOENT);
    pid_t writer =
        QUIETLY(int fd = make_file("f", "", 0644); OFTEN(CHECK_EQ(write(fd, "ab", 2), 2));
                CHECK_EQ(pwrite(fd, "X", 1, 1), 1);
                CHECK_OK(futimens(fd, (struct timespec[]){{1000, 0}, {2000, 0}})));
    CHECK_EQ(status_of("f").st_size, 24);
    CHECK_EQ(status_of("f").st_mtime, 2000);
    kill_and_reap(writer);
    check_contents(CHECK_OK(open("f", O_RDONLY)), "aXababababababababababab");
}

TEST(a_sole_writer_reads_back_what_it_wrote)
{
    int fd = make_file("f", "", 0644);
    for (int i = 0; i < 40000; i++) {
        int word;
        CHECK_EQ(write(fd, &i, sizeof i), sizeof i);
        if (i % 97)
            continue;
        CHECK_EQ(pread(fd, &word, sizeof word, i * sizeof i), sizeof word);
        CHECK_EQ(word, i);
        CHECK_EQ(lseek(fd, 0, SEEK_END), (i + 1) * sizeof i);
    }
    CHECK_OK(close(fd));
    CHECK_EQ(status_of("f").st_size, 40000 * sizeof(int));
}

static int set_lock(int fd, int command, short type)
{
    return fcntl(fd, command, &(struct flock){.l_type = type, .l_len = 1});
}

TEST(a_sole_holders_lock_excludes_a_newcomer_and_the_other_way_round)
{
    CHECK_OK(close(make_file("f", "abc", 0644)));
    pid_t holder = QUIETLY(
        int fd = CHECK_OK(open("f", O_RDWR));
        OFTEN(CHECK_OK(set_lock(fd, F_SETLK, F_UNLCK)); CHECK_OK(set_lock(fd, F_SETLK, F_WRLCK))));
    int fd = CHECK_OK(open("f", O_RDWR));
    CHECK_ERRNO(set_lock(fd, F_SETLK, F_RDLCK), EAGAIN);
    kill_and_reap(holder);

    OFTEN(CHECK_OK(set_lock(fd, F_SETLK, F_WRLCK)); CHECK_OK(set_lock(fd, F_SETLK, F_UNLCK)));
    holder = QUIETLY(CHECK_OK(set_lock(fd, F_SETLK, F_WRLCK)));
    CHECK_ERRNO(set_lock(fd, F_SETLK, F_WRLCK), EAGAIN);
    kill_and_reap(holder);

    OFTEN(CHECK_OK(set_lock(fd, F_SETLK, F_UNLCK)));
    CHECK_OK(set_lock(fd, F_OFD_SETLK, F_WRLCK));
    OFTEN(CHECK_ERRNO(set_lock(fd, F_SETLK, F_WRLCK), EAGAIN));
}

TEST(watches_come_and_go_in_order)
{
    struct pipe_ends ends = warmed(make_connection());
    struct epoll_event event = {.events = EPOLLIN};
    send_token(ends);
    for (int instance = 0; instance < 2; instance++) {
        int epoll = CHECK_OK(epoll_create1(0));
        OFTEN(CHECK_ERRNO(epoll_ctl(epoll, EPOLL_CTL_MOD, ends.read, &event), ENOENT);
              CHECK_OK(epoll_ctl(epoll, EPOLL_CTL_ADD, ends.read, &event));
              CHECK_ERRNO(epoll_ctl(epoll, EPOLL_CTL_ADD, ends.read, &event), EEXIST);
              CHECK_EQ(epoll_wait(epoll, &event, 1, 0), 1);
              CHECK_OK(epoll_ctl(epoll, EPOLL_CTL_DEL, ends.read, NULL));
              CHECK_EQ(epoll_wait(epoll, &event, 1, 0), 0));
        CHECK_OK(epoll_ctl(epoll, EPOLL_CTL_ADD, ends.read, &event));
        CHECK_OK(close(epoll));
    }
}
