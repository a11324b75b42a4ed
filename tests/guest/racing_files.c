/*
 * Threads and processes use one file at the same moment. However they interleave, a write that has
 * returned is in the file, whole and once, for everyone who looks. ROUNDS in the environment makes
 * each case that many times longer.
 */
#include <sys/resource.h>
#include <sys/stat.h>

#include "tests/guest/support.h"

#define RACE(name) TEST_WITH_LIMIT(name, 600)

static int rounds(int usual)
{
    return usual * atoi(getenv("ROUNDS") ?: "1");
}

/* ---- One writer, who says how far it has come, and makes no other call. ---- */

enum {
    WORDS_MAX = 400000
};

struct progress {
    long words;
    int fd;
};

static _Noreturn void append_words(struct progress *progress)
{
    int fd = progress->fd = CHECK_OK(open("f", O_WRONLY));
    for (long word = 1; word <= WORDS_MAX; word++) {
        CHECK_EQ(write(fd, &word, sizeof word), sizeof word);
        STORE_SHARED(progress->words, word);
    }
    pause_forever();
}

static pid_t start_writer(void (*write_on)(struct progress *), struct progress *progress)
{
    progress->words = 0;
    pid_t writer = CHILD(write_on(progress));
    while (!LOAD_SHARED(progress->words))
        sched_yield();
    return writer;
}

static off_t size_by_name(int how, pid_t writer, int its_fd)
{
    char path[64];
    struct stat st;
    struct statx stx;
    snprintf(path, sizeof path, "/proc/%d/fd/%d", writer, its_fd);
    if (how == 0) {
        CHECK_OK(statx(AT_FDCWD, "f", 0, STATX_SIZE, &stx));
        return (off_t)stx.stx_size;
    }
    CHECK_OK(stat(how == 1 ? path : "f", &st));
    return st.st_size;
}

static void check_by_descriptor(int how, const struct progress *progress)
{
    struct stat st;
    long word = 0;
    int fd = CHECK_OK(open("f", O_RDONLY));
    long words = LOAD_SHARED(progress->words);
    off_t size = words * (off_t)sizeof word;
    if (how == 0) {
        CHECK(fstat(fd, &st) == 0 && st.st_size >= size);
    } else if (how == 1) {
        CHECK(lseek(fd, 0, SEEK_END) >= size);
    } else if (how == 2) {
        CHECK(pread(fd, &word, sizeof word, size - sizeof word) == sizeof word && word == words);
    } else {
        long *mapped = CHECK_OK(mmap(NULL, size, PROT_READ, MAP_SHARED, fd, 0));
        CHECK_EQ(mapped[words - 1], words);
        CHECK_OK(munmap(mapped, size));
    }
    CHECK_OK(close(fd));
}

RACE(an_append_that_has_returned_is_seen_by_every_observer)
{
    struct progress *progress = map_shared(1);
    for (int round = 0; round < rounds(6); round++) {
        CHECK_OK(close(make_file("f", "", 0644)));
        pid_t writer = start_writer(append_words, progress);
        for (int look = 0; look < 600; look++) {
            long words = LOAD_SHARED(progress->words);
            CHECK(size_by_name(look / 4 % 4, writer, progress->fd) >= words * (off_t)sizeof words);
            /* A mapped file stays out of the journal's reach, so that comes late. */
            if (look % 8 == 7)
                check_by_descriptor(look / 8 % (look > 550 ? 4 : 3), progress);
        }
        kill_and_reap(writer);
        CHECK_OK(unlink("f"));
    }
}

RACE(a_writer_that_is_killed_loses_nothing_that_had_returned)
{
    struct progress *progress = map_shared(1);
    for (int round = 0; round < rounds(60); round++) {
        CHECK_OK(close(make_file("f", "", 0644)));
        kill_and_reap(start_writer(append_words, progress));
        check_by_descriptor(2, progress);
        CHECK_OK(unlink("f"));
    }
}

static _Noreturn void append_until_refused(struct progress *progress)
{
    int fd = CHECK_OK(open("f", O_WRONLY));
    signal(SIGXFSZ, SIG_IGN);
    for (long word = 1; word <= WORDS_MAX && write(fd, &word, sizeof word) > 0; word++)
        STORE_SHARED(progress->words, word);
    _exit(0);
}

RACE(a_size_limit_set_from_outside_refuses_only_later_writes)
{
    struct progress *progress = map_shared(1);
    for (int round = 0; round < rounds(30); round++) {
        CHECK_OK(close(make_file("f", "", 0644)));
        pid_t writer = start_writer(append_until_refused, progress);
        CHECK_OK(prlimit(writer, RLIMIT_FSIZE, &(struct rlimit){0, 0}, NULL));
        CHECK_EXITED(writer, 0);
        CHECK_EQ(size_by_name(2, 0, 0), progress->words * sizeof(long));
        CHECK_OK(unlink("f"));
    }
}

static _Noreturn void overwrite_word(struct progress *progress)
{
    int fd = CHECK_OK(open("f", O_RDWR));
    for (long word = 1;; word++) {
        CHECK_EQ(pwrite(fd, &(char){(char)word}, 1, word % 4096), 1);
        STORE_SHARED(progress->words, word);
        if (word % 4096 == 4095)
            pause_forever();
    }
}

RACE(an_overwrite_that_has_returned_is_read_by_a_newcomer)
{
    struct progress *progress = map_shared(1);
    for (int round = 0; round < rounds(30); round++) {
        int fd = make_file("f", "", 0644);
        CHECK_EQ(write(fd, (char[4096]){0}, 4096), 4096);
        CHECK_OK(close(fd));
        pid_t writer = start_writer(overwrite_word, progress);
        for (int look = 0; look < 10; look++) {
            char byte;
            fd = CHECK_OK(open("f", O_RDONLY));
            long word = LOAD_SHARED(progress->words);
            CHECK(pread(fd, &byte, 1, word) == 1 && byte == (char)word);
            CHECK_OK(close(fd));
        }
        kill_and_reap(writer);
        CHECK_OK(unlink("f"));
    }
}

/* ---- Several writers of whole records, each all of one byte. ---- */

enum {
    WRITERS = 4,
    RECORDS = 12, /* each */
    RECORD_BYTES = 70001,
};

static int shared_fd;
static bool same_place;
static int this_round;

static char mark_of(intptr_t writer)
{
    return (char)(this_round % 32 * WRITERS + writer);
}

static void *write_records(void *writer)
{
    char *record = memset(malloc(RECORD_BYTES), mark_of((intptr_t)writer), RECORD_BYTES);
    for (int i = 0; i < RECORDS; i++) {
        CHECK_EQ(same_place ? pwrite(shared_fd, record, RECORD_BYTES, 0)
                            : write(shared_fd, record, RECORD_BYTES),
                 RECORD_BYTES);
        if (i % 4 == 2)
            CHECK_OK(this_round % 2 ? chmod("f", 0644) : close(CHECK_OK(open("f", O_RDONLY))));
    }
    free(record);
    return NULL;
}

/* Half are threads, and half processes. */
static void write_together(void)
{
    pid_t children[] = {CHILD(write_records((void *)0)), CHILD(write_records((void *)1))};
    pthread_t threads[] = {start_thread(write_records, (void *)2),
                           start_thread(write_records, (void *)3)};
    for (int i = 0; i < 2; i++) {
        join_thread(threads[i]);
        CHECK_EXITED(children[i], 0);
    }
}

static int writer_of_record(int index)
{
    static char record[RECORD_BYTES];
    CHECK_EQ(pread(shared_fd, record, sizeof record, (off_t)index * RECORD_BYTES), sizeof record);
    CHECK(memcmp(record, record + 1, sizeof record - 1) == 0);
    CHECK(record[0] >= mark_of(0) && record[0] < mark_of(0) + WRITERS);
    return record[0] - mark_of(0);
}

RACE(records_written_through_one_position_all_land_whole)
{
    shared_fd = make_file("f", "", 0644);
    for (this_round = 0; this_round < rounds(10); this_round++) {
        int counts[WRITERS] = {0};
        CHECK_OK(lseek(shared_fd, 0, SEEK_SET));
        write_together();
        for (int i = 0; i < WRITERS * RECORDS; i++)
            CHECK(++counts[writer_of_record(i)] <= RECORDS);
    }
}

RACE(records_written_to_one_place_do_not_mix)
{
    shared_fd = make_file("f", "", 0644);
    same_place = true;
    for (this_round = 0; this_round < rounds(10); this_round++) {
        write_together();
        writer_of_record(0);
    }
}

/* ---- Closing. ---- */

static bool stop;

static void *use_descriptor(void *unused)
{
    while (!LOAD_SHARED(stop))
        lseek(shared_fd, 0, SEEK_DATA); /* which renews the lease, if it is open */
    return NULL;
}

RACE(a_descriptor_is_closed_though_another_thread_was_using_it)
{
    CHECK_OK(close(shared_fd = make_file("f", "abc", 0644)));
    pthread_t thread = start_thread(use_descriptor, NULL);
    for (int round = 0; round < rounds(1000); round++) {
        CHECK_EQ(open("f", O_RDONLY), shared_fd);
        for (volatile int wait = 0; wait < round % 50 * 100; wait++)
            continue;
        CHECK_OK(close(shared_fd));
        for (int i = 0; i < 3; i++)
            CHECK_ERRNO(pread(shared_fd, &(char){0}, 1, 0), EBADF);
    }
    STORE_SHARED(stop, true);
    join_thread(thread);
}
