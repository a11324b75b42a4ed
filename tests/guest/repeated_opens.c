/*
 * Files that are opened, examined and closed over and over, which is when cordon answers from memos
 * and puts off each close. Nobody must be able to tell.
 */
#include <dirent.h>
#include <sys/inotify.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "tests/guest/support.h"

enum {
    FILES = 40
};

#define ELSEWHERE(...) CHECK_EXITED(CHILD(__VA_ARGS__), 0)

static const char *name_of(int index)
{
    static char name[16];
    snprintf(name, sizeof name, "f%d", index);
    return name;
}

static void open_often(const char *path, int flags)
{
    for (int i = 0; i < 8; i++)
        CHECK_OK(close(CHECK_OK(open(path, flags))));
}

static void check_reads(int dir, const char *path, const char *text)
{
    char bytes[64] = "";
    int fd = CHECK_OK(openat(dir, path, O_RDONLY));
    CHECK_OK(read(fd, bytes, sizeof bytes - 1));
    CHECK_EQ(read(fd, bytes, sizeof bytes - 1), 0);
    CHECK_STREQ(bytes, text);
    CHECK_OK(close(fd));
}

static int count_entries(const char *path)
{
    DIR *dir = opendir(path);
    CHECK(dir);
    int count = -2;
    while (readdir(dir))
        count++;
    CHECK_OK(closedir(dir));
    return count;
}

TEST(each_open_takes_the_lowest_descriptor_and_starts_at_the_beginning)
{
    int lowest = make_file("f", "abc", 0644);
    CHECK_OK(close(lowest));
    for (int round = 0; round < 20; round++) {
        for (int i = 0; i < 3; i++)
            CHECK_EQ(open("f", O_RDONLY), lowest + i);
        CHECK_OK(close(lowest + 1));
        CHECK_EQ(open("f", O_RDONLY), lowest + 1);
        CHECK_OK(close(lowest));
        CHECK_EQ(dup(lowest + 1), lowest);
        for (int i = 0; i < 3; i++)
            CHECK_OK(close(lowest + i));
        CHECK_ERRNO(close(lowest), EBADF);
        for (int i = 0; i < 4; i++)
            check_reads(AT_FDCWD, "f", "abc");
    }
}

TEST(an_open_file_has_its_flags_and_position_and_is_inherited)
{
    CHECK_OK(close(make_file("f", "abc", 0644)));
    open_often("f", O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    char byte;
    int fd = CHECK_OK(open("f", O_RDONLY | O_CLOEXEC | O_NONBLOCK));
    CHECK_EQ(read(fd, &byte, 1), 1);
    ELSEWHERE(CHECK_EQ(read(fd, &byte, 1), 1); CHECK_EQ(byte, 'b'));
    CHECK_EQ(lseek(fd, 0, SEEK_CUR), 2);
    CHECK_EQ(fcntl(fd, F_GETFD), FD_CLOEXEC);
    CHECK(fcntl(fd, F_GETFL) & O_NONBLOCK);
}

TEST(another_process_sees_what_is_open_and_may_delete_it)
{
    CHECK_OK(close(make_file("f", "abc", 0644)));
    volatile int *stage =
        CHECK_OK(mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
    pid_t child = CHILD({
        open_often("f", O_RDONLY);
        int fd = *stage = CHECK_OK(open("f", O_RDONLY));
        while (*stage)
            sched_yield();
        CHECK_STREQ(contents_of(fd), "abc");
        CHECK_OK(close(fd));
        CHECK_ERRNO(open("f", O_RDONLY), ENOENT);
    });
    while (!*stage)
        sched_yield();
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/fd/%d", child, *stage);
    check_reads(AT_FDCWD, path, "abc");
    CHECK_OK(unlink("f"));
    *stage = 0;
    CHECK_EXITED(child, 0);
}

TEST(a_closed_file_is_in_nobodys_way)
{
    CHECK_OK(close(make_file("f", "abc", 0644)));
    open_often("f", O_RDONLY);
    int fd = CHECK_OK(open("f", O_RDONLY | O_NOCTTY));
    CHECK_OK(fcntl(fd, F_SETLEASE, F_WRLCK));
    CHECK_OK(close(fd));

    CHECK_OK(close(make_file("g", "abc", 0644)));
    open_often("g", O_RDONLY);
    int watcher = CHECK_OK(inotify_init1(IN_NONBLOCK));
    struct inotify_event event;
    CHECK_OK(inotify_add_watch(watcher, "g", IN_OPEN | IN_CLOSE));
    for (int i = 0; i < 8; i++) {
        CHECK_ERRNO(read(watcher, &event, sizeof event), EAGAIN);
        CHECK_OK(close(CHECK_OK(open("g", O_RDONLY))));
        CHECK_EQ(read(watcher, &event, sizeof event), sizeof event);
        CHECK_EQ(event.mask, IN_OPEN);
        CHECK_EQ(read(watcher, &event, sizeof event), sizeof event);
        CHECK_EQ(event.mask, IN_CLOSE_NOWRITE);
    }
}

TEST(permissions_and_the_descriptor_limit_still_apply)
{
    CHECK_OK(chmod(".", 0777));
    if (geteuid() == 0)
        CHECK_OK(setresuid(1234, 1234, 1234));
    int lowest = make_file("f", "abc", 0644);
    CHECK_OK(close(lowest));
    open_often("f", O_RDONLY);
    ELSEWHERE(CHECK_OK(chmod("f", 0200)));
    CHECK_ERRNO(open("f", O_RDONLY), EACCES);
    CHECK_OK(chmod("f", 0644));
    open_often("f", O_RDONLY);
    CHECK_OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){lowest, lowest}));
    CHECK_ERRNO(open("f", O_RDONLY), EMFILE);
}

TEST(a_listing_is_as_the_directory_is_when_it_is_read)
{
    CHECK_OK(mkdir("d", 0755));
    for (int i = 0; i < 8; i++)
        CHECK_EQ(count_entries("d"), 0);
    DIR *dir = opendir("d");
    ELSEWHERE(make_file("d/f", "", 0644));
    int count = 0;
    for (rewinddir(dir); readdir(dir);)
        count++;
    CHECK_EQ(count, 3);
    for (int i = 0; i < 8; i++)
        CHECK_EQ(count_entries("d"), 1);
    ELSEWHERE(CHECK_OK(unlink("d/f")));
    CHECK_EQ(count_entries("d"), 0);
}

TEST(a_name_is_looked_up_in_whatever_directory_has_the_descriptor)
{
    CHECK_OK(mkdir("a", 0755));
    CHECK_OK(mkdir("b", 0755));
    CHECK_OK(close(make_file("a/f", "a", 0644)));
    CHECK_OK(close(make_file("b/f", "bb", 0644)));
    for (int round = 0; round < 12; round++) {
        struct stat st;
        int dir = CHECK_OK(open(round % 2 ? "b" : "a", O_RDONLY | O_DIRECTORY));
        for (int i = 0; i < 4; i++) {
            CHECK_OK(fstatat(dir, "f", &st, 0));
            CHECK_EQ(st.st_size, 1 + round % 2);
            check_reads(dir, "f", round % 2 ? "bb" : "a");
        }
        CHECK_OK(close(dir));
        CHECK_ERRNO(fstatat(dir, "f", &st, 0), EBADF);
    }
}

/* Each file holds as many of the letter as the model says, or is missing if that is negative. */
static void change_file(int index, int size)
{
    if (size < 0 || size % 2)
        unlink(name_of(index));
    if (size < 0)
        return;
    int fd = CHECK_OK(open(name_of(index), O_WRONLY | O_CREAT | O_TRUNC, 0644));
    CHECK_EQ(write(fd, "xxxxxxxxxxxxxxxx", size), size);
    CHECK_OK(close(fd));
}

TEST(sweeps_through_a_directory_see_every_change)
{
    int sizes[FILES];
    unsigned seed = 1;
    for (int i = 0; i < FILES; i++)
        change_file(i, sizes[i] = i % 16);
    int dir = CHECK_OK(open(".", O_RDONLY | O_DIRECTORY));
    for (int step = 0; step < 60 * FILES; step++) {
        int sweep = step / FILES;
        int index = sweep % 2 ? step % FILES : FILES - 1 - step % FILES;
        int from = sweep % 3 ? dir : AT_FDCWD;
        if (rand_r(&seed) % 16 == 0) {
            int victim = rand_r(&seed) % FILES;
            sizes[victim] = rand_r(&seed) % 16 - 2;
            ELSEWHERE(change_file(victim, sizes[victim]));
        }
        struct stat st;
        if (sizes[index] < 0) {
            CHECK_ERRNO(fstatat(from, name_of(index), &st, 0), ENOENT);
            CHECK_ERRNO(openat(from, name_of(index), O_RDONLY), ENOENT);
            continue;
        }
        CHECK_OK(fstatat(from, name_of(index), &st, 0));
        CHECK_EQ(st.st_size, sizes[index]);
        check_reads(from, name_of(index), &"xxxxxxxxxxxxxxxx"[16 - sizes[index]]);
    }
}

TEST(only_the_files_that_were_read_are_stamped)
{
    const struct timespec long_ago[2] = {{.tv_sec = 1000}, {.tv_sec = 2000}};
    struct statvfs volume;
    CHECK_OK(statvfs(".", &volume));
    if (volume.f_flag & ST_NOATIME)
        SKIP("the file system keeps no access times");
    for (int i = 0; i < FILES; i++) {
        change_file(i, 2);
        CHECK_OK(utimensat(AT_FDCWD, name_of(i), long_ago, 0));
    }
    for (int i = FILES - 1; i >= FILES / 2; i--)
        check_reads(AT_FDCWD, name_of(i), "xx");
    for (int i = 0; i < FILES; i++) {
        struct stat st;
        CHECK_OK(stat(name_of(i), &st));
        CHECK_EQ(st.st_atime > 1000, i >= FILES / 2);
    }
}

/* No two open files share a descriptor, and each reads as the file that was asked for. */
static void *open_and_read(void *which)
{
    static int holders[64];
    const char *name = which;
    for (int round = 0; round < 8000; round++) {
        char byte;
        int fd = CHECK_OK(round % 64 ? open(name, O_RDONLY) : open(name, O_RDWR));
        CHECK(fd < 64 && __atomic_add_fetch(&holders[fd], 1, __ATOMIC_SEQ_CST) == 1);
        CHECK_EQ(read(fd, &byte, 1), 1);
        CHECK_EQ(byte, name[0]);
        __atomic_sub_fetch(&holders[fd], 1, __ATOMIC_SEQ_CST);
        CHECK_OK(close(fd));
    }
    return NULL;
}

TEST(threads_that_open_at_once_get_descriptors_of_their_own)
{
    static char names[][2] = {"a", "b", "a"};
    pthread_t threads[3];
    int lowest = make_file("a", "a", 0644);
    CHECK_OK(close(make_file("b", "b", 0644)));
    CHECK_OK(close(lowest));
    for (int i = 0; i < 3; i++)
        threads[i] = start_thread(open_and_read, names[i]);
    for (int i = 0; i < 3; i++)
        join_thread(threads[i]);
    for (int i = 0; i < 4; i++)
        CHECK_EQ(open("a", O_RDONLY), lowest + i);
}
