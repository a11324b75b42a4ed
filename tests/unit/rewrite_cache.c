#include "warden/services/rewrite_cache.h"

#include <criterion/criterion.h>
#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static char home[] = "/var/tmp/cordon-cache-XXXXXX";
static struct rewrite_key key = {.source.inode = 7, .rewriter = 9};
static int source = -1;
static glob_t entries;

static size_t list_entries(void)
{
    globfree(&entries);
    return glob("cordon/*", 0, NULL, &entries) == 0 ? entries.gl_pathc : 0;
}

static void set_up(void)
{
    cr_assert(mkdtemp(home) && chdir(home) == 0 && setenv("XDG_CACHE_HOME", home, 1) == 0);
}

static void tear_down(void)
{
    for (size_t i = list_entries(); i-- > 0;)
        unlink(entries.gl_pathv[i]);
    rmdir("cordon");
    rmdir(home);
}

static void store(const char *text)
{
    int image = memfd_create("image", 0);
    cr_assert_eq(write(image, text, strlen(text)), strlen(text));
    rewrite_cache_store(&key, source, image, strlen(text));
    close(image);
}

static const char *look_up(void)
{
    static char text[16];
    uint64_t len;
    int entry = rewrite_cache_open(&key, source, &len);
    if (entry < 0)
        return "missing";
    cr_assert_eq(fcntl(entry, F_GETFL) & O_ACCMODE, O_RDONLY);
    cr_assert_eq(read(entry, text, len), len);
    text[len] = '\0';
    close(entry);
    return text;
}

static void make_sparse(const char *path, off_t len, time_t used)
{
    int fd = creat(path, 0400);
    cr_assert(ftruncate(fd, len) == 0 && futimens(fd, (struct timespec[2]){{used, 0}}) == 0);
    close(fd);
}

TestSuite(rewrite_cache, .init = set_up, .fini = tear_down);

Test(rewrite_cache, keeps_an_image_for_its_own_key_in_a_private_directory)
{
    store("image");
    cr_assert_str_eq(look_up(), "image");
    key.source.changed.tv_nsec++;
    cr_assert_str_eq(look_up(), "missing");
    struct stat status;
    cr_assert(stat("cordon", &status) == 0 && status.st_mode == (S_IFDIR | 0700));
}

Test(rewrite_cache, a_name_that_collides_is_not_enough)
{
    char first[64];
    store("");
    cr_assert_eq(list_entries(), 1);
    (void)snprintf(first, sizeof first, "%s", entries.gl_pathv[0]);
    key.source.inode++;
    store("second");
    cr_assert_eq(list_entries(), 2);
    cr_assert_eq(rename(entries.gl_pathv[strcmp(entries.gl_pathv[0], first) == 0], first), 0);
    key.source.inode--;
    cr_assert_str_eq(look_up(), "missing");
}

Test(rewrite_cache, a_file_made_by_anything_else_is_ignored_and_replaced)
{
    char bytes[256];
    store("image");
    cr_assert_eq(list_entries(), 1);
    ssize_t len = read(open(entries.gl_pathv[0], O_RDONLY), bytes, sizeof bytes);
    cr_assert_eq(write(creat("copy", 0400), bytes, (size_t)len), len);
    cr_assert_eq(rename("copy", entries.gl_pathv[0]), 0);
    cr_assert_str_eq(look_up(), "missing");
    store("again");
    cr_assert_str_eq(look_up(), "again");
}

Test(rewrite_cache, a_source_that_is_known_by_its_bytes_must_have_them_all)
{
    source = memfd_create("source", 0);
    key.source.size = MIB;
    cr_assert_eq(ftruncate(source, MIB), 0);
    store("image");
    cr_assert_str_eq(look_up(), "image");
    cr_assert_eq(pwrite(source, "x", 1, MIB - 1), 1);
    cr_assert_str_eq(look_up(), "missing");
    cr_assert_eq(pwrite(source, "", 1, MIB - 1), 1);
    cr_assert_str_eq(look_up(), "image");
}

Test(rewrite_cache, any_flipped_bit_is_noticed)
{
    source = memfd_create("source", 0);
    key.source.size = write(source, "source", 6);
    store("image");
    cr_assert(list_entries() == 1 && chmod(entries.gl_pathv[0], 0600) == 0);
    int entry = open(entries.gl_pathv[0], O_RDWR);
    cr_assert_eq(fchmod(entry, 0400), 0);
    char byte;
    for (off_t at = 0; pread(entry, &byte, 1, at) == 1; at++) {
        pwrite(entry, &(char){(char)(byte ^ 1 << at % 8)}, 1, at);
        cr_assert_str_eq(look_up(), "missing", "at %ld", at);
        pwrite(entry, &byte, 1, at);
    }
    cr_assert_str_eq(look_up(), "image");
}

Test(rewrite_cache, a_directory_that_others_can_write_is_not_used)
{
    cr_assert(mkdir("cordon", 0700) == 0 && chmod("cordon", 0777) == 0);
    store("image");
    cr_assert_eq(list_entries(), 0);
}

Test(rewrite_cache, the_stalest_entry_makes_room_and_strangers_stay)
{
    cr_assert_eq(mkdir("cordon", 0700), 0);
    make_sparse("cordon/0000000000000001", REWRITE_CACHE_BYTES_MAX / 2, 200);
    make_sparse("cordon/0000000000000002", REWRITE_CACHE_BYTES_MAX / 2, 100);
    make_sparse("cordon/notes", 1, 1);
    store("image");
    cr_assert_str_eq(look_up(), "image");
    cr_assert_eq(list_entries(), 3);
    cr_assert_eq(access("cordon/0000000000000002", F_OK), -1);
}
