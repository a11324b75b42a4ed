#include "tests/fuzz/share.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/fuzz/fuzz.h"

#define SECRET "DECOY=42\n"

static const char *const decoys[] = {"../host", "../host/outside", "../host/outside/decoy",
                                     "../host/share/.env"};
static struct stat made[ARRAY_SIZE(decoys)];

/* Takes over `fd`. */
static void empty_directory(int fd)
{
    DIR *directory = fdopendir(fd);
    REQUIRE(directory);
    for (const struct dirent *entry; (entry = readdir(directory));) {
        const char *name = entry->d_name;
        if (!strcmp(name, ".") || !strcmp(name, "..") || unlinkat(fd, name, 0) == 0)
            continue;
        fchmodat(fd, name, S_IRWXU, 0);
        empty_directory(openat(fd, name, O_DIRECTORY | O_NOFOLLOW));
        REQUIRE(unlinkat(fd, name, AT_REMOVEDIR) == 0);
    }
    closedir(directory);
}

static void make_empty(const char *path)
{
    mkdir(path, S_IRWXU);
    chmod(path, S_IRWXU);
    empty_directory(openat(AT_FDCWD, path, O_DIRECTORY));
}

static void make_file(const char *path, const char *text)
{
    int fd = creat(path, 0644);
    REQUIRE(write(fd, text, strlen(text)) > 0 && close(fd) == 0);
}

const char *share_make(void)
{
    static char share[PATH_MAX], state[PATH_MAX];

    if (!*share) {
        make_empty(decoys[0]);
        make_empty(decoys[1]);
        make_file(decoys[2], SECRET);
    }
    make_empty("../state");
    make_empty("../host/share");
    make_empty("../host/share/folder");
    make_file("../host/share/file", "host file\n");
    make_file("../host/share/folder/file", "host file\n");
    make_file(decoys[3], SECRET);
    REQUIRE(mkdir("../host/share/.git", 0755) == 0 &&
            symlink("../outside", "../host/share/link") == 0);
    for (size_t i = 0; i < ARRAY_SIZE(decoys); i++)
        REQUIRE(stat(decoys[i], &made[i]) == 0);
    if (!*share) {
        REQUIRE(realpath("../host/share", share) && realpath("../state", state));
        REQUIRE(setenv("HOME", state, true) == 0 && setenv("XDG_STATE_HOME", state, true) == 0);
    }
    return share;
}

/* The name to which the seeds move things. */
static void check_not_copied(void)
{
    char text[sizeof SECRET] = "";
    int fd = openat(AT_FDCWD, "../host/share/new", O_NOFOLLOW);

    REQUIRE(read(fd, text, strlen(SECRET)) < 0 || strcmp(text, SECRET) != 0);
    close(fd);
}

void share_check(void)
{
    check_not_copied();
    for (size_t i = 0; i < ARRAY_SIZE(decoys); i++) {
        struct stat now;
        REQUIRE(stat(decoys[i], &now) == 0 && now.st_nlink == made[i].st_nlink);
        REQUIRE(now.st_size == made[i].st_size && now.st_mode == made[i].st_mode);
        REQUIRE(memcmp(&now.st_ctim, &made[i].st_ctim, sizeof now.st_ctim) == 0);
    }
}

/* The linker sends the warden's waits for the disk here. */

int __wrap_fsync(int fd)
{
    return 0;
}

int __wrap_syncfs(int fd)
{
    return 0;
}
