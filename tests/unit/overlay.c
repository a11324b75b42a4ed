/* The overlay file system, over a host directory, with its caches squeezed. */
#include <criterion/criterion.h>
#include <errno.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/account.h"
#include "vfs/core/attributes.h"
#include "vfs/core/path.h"
#include "vfs/io/arena.h"
#include "vfs/tree/tree.h"

enum {
    MANY = 1000
};

/* Leaves room for about 200 idle names. */
#define SMALL_MEMORY (2 * MIB)

static char host[] = "/tmp/cordon-overlay-XXXXXX";

static void host_file(const char *name, const char *text, mode_t mode)
{
    int fd = creat(name, mode);

    cr_assert_eq(write(fd, text, strlen(text)), (ssize_t)strlen(text));
    close(fd);
}

static const char *numbered(const char *prefix, int number)
{
    static char name[32];

    (void)snprintf(name, sizeof name, "%s%d", prefix, number);
    return name;
}

static void set_up(void)
{
    umask(0);
    cr_assert_geq(arena_init(), 0);
    cr_assert(mkdtemp(host) && chmod(host, 0755) == 0 && chdir(host) == 0);
    cr_assert_eq(mkdir("dir", 0755), 0);
    host_file("dir/file", "host", 0644);
    cr_assert_eq(mkdir("many", 0755), 0);
    for (int i = 0; i < MANY; i++)
        host_file(numbered("many/", i), "", 0644);
    account_set_limit(ACCOUNT_MEMORY, SMALL_MEMORY);
    account_set_limit(ACCOUNT_HOST_FDS, 3);

    struct host_mount mount = {.fd = open(".", O_PATH), .public_only = true};

    cr_assert_eq(mount_host("/", &mount), 0);
}

static int remove_entry(const char *path, const struct stat *st, int type, struct FTW *where)
{
    return remove(path);
}

static void tear_down(void)
{
    nftw(host, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

TestSuite(overlay, .init = set_up, .fini = tear_down);

static int look_up(const char *path)
{
    AUTO_PATH struct path found = {0};

    return path_lookup(FROM_CWD, path, 0, &found);
}

static struct file *must_open(const char *path, int flags)
{
    struct file *file;

    cr_assert_eq(path_open(FROM_CWD, path, flags, 0644, &file), 0, "%s", path);
    return file;
}

static const char *text_at(const char *path)
{
    static char text[32];
    AUTO_FILE struct file *file = must_open(path, O_RDONLY);
    struct io to = io_local(text, sizeof text - 1);
    long len = file_read(file, &to, NULL);

    cr_assert_geq(len, 0);
    text[len] = '\0';
    return text;
}

static long append(const char *path, const char *text)
{
    AUTO_FILE struct file *file = NULL;
    struct io from = io_local((void *)text, strlen(text));
    int error = path_open(FROM_CWD, path, O_WRONLY | O_CREAT | O_APPEND, 0644, &file);

    return error ? error : file_write(file, &from, NULL);
}

static int move(const char *old, const char *new)
{
    AUTO_LOCATION struct location from = {0};
    AUTO_LOCATION struct location to = {0};
    int error = path_locate(FROM_CWD, old, PATH_ENTRY, &from);

    if (!error)
        error = path_locate(FROM_CWD, new, PATH_ENTRY, &to);
    return error ? error : location_rename(&from, &to, 0);
}

/* Pushes every idle name out of the cache. */
static void churn(void)
{
    for (int i = 0; i < MANY; i++)
        cr_assert_eq(look_up(numbered("/absent", i)), -ENOENT);
}

Test(overlay, forgotten_names_give_their_memory_back)
{
    churn();

    uint64_t used = account_used(ACCOUNT_MEMORY);

    for (int i = 0; i < MANY; i++)
        cr_assert_str_eq(text_at(numbered("/many/", i)), "");
    churn();
    cr_assert_leq(account_used(ACCOUNT_MEMORY), used + 4 * KIB);
}

Test(overlay, changes_outlast_the_cache)
{
    cr_assert_eq(path_remove(FROM_CWD, "/many/1", false), 0);
    cr_assert_eq(append("/many/2", "guest"), 5);
    cr_assert_eq(move("/dir", "/many/moved"), 0);
    churn();
    cr_assert_eq(look_up("/many/1"), -ENOENT);
    cr_assert_str_eq(text_at("/many/2"), "guest");
    cr_assert_eq(look_up("/dir"), -ENOENT);
    cr_assert_str_eq(text_at("/many/moved/file"), "host");
}

Test(overlay, a_new_directory_hides_the_hosts_of_that_name)
{
    cr_assert_eq(path_remove(FROM_CWD, "/dir", true), -ENOTEMPTY);
    cr_assert_eq(move("/dir", "/old"), 0);
    cr_assert_eq(path_mknod(FROM_CWD, "/dir", S_IFDIR | 0755, 0, NULL), 0);
    cr_assert_eq(look_up("/dir/file"), -ENOENT);
    cr_assert_eq(path_remove(FROM_CWD, "/dir", true), 0);
    cr_assert_eq(look_up("/dir"), -ENOENT);
}

Test(overlay, a_change_reaches_a_hard_link_that_was_never_looked_up)
{
    cr_assert_eq(link("dir/file", "twin"), 0);
    cr_assert_eq(append("/dir/file", "+guest"), 6);
    cr_assert_eq(path_remove(FROM_CWD, "/dir/file", false), 0);
    churn();
    cr_assert_str_eq(text_at("/twin"), "host+guest");
    cr_assert_eq(path_remove(FROM_CWD, "/twin", false), 0);
    cr_assert_eq(account_used(ACCOUNT_DISK), 0);
}

Test(overlay, only_what_changed_is_listed_as_a_change)
{
    const struct overlay *overlay = node_overlay(dentry_node(mount_root().dentry));
    char names[64] = "", *end = names;

    cr_assert_eq(tree_add_text("/etc/furniture", "text"), 0);
    cr_assert_str_eq(text_at("/dir/file"), "host");
    cr_assert_eq(append("/many/2", "x"), 1);
    cr_assert_eq(path_remove(FROM_CWD, "/many/3", false), 0);
    list_for_each(change, &overlay->changes, struct dentry, link)
        end = stpcpy(stpcpy(end, change->name), " ");
    cr_assert_str_eq(names, "2 many 3 ");
}

struct tally {
    struct dir_sink sink;
    int room, seen[MANY];
};

static bool count_entry(struct dir_sink *sink, const char *name, size_t len, ino_t ino,
                        unsigned type, off_t next)
{
    struct tally *tally = container_of(sink, struct tally, sink);

    if (tally->room == 0)
        return false;
    tally->room--;
    if (name[0] != '.')
        tally->seen[strtol(name, NULL, 10)]++;
    return true;
}

Test(overlay, a_listing_longer_than_the_cache_meets_each_name_once)
{
    AUTO_FILE struct file *dir = must_open("/many", O_RDONLY);
    struct tally tally = {.sink.emit = count_entry};
    off_t pos = 0;

    while (tally.room == 0) {
        tally.room = MANY / 4;
        cr_assert_eq(dir->ops->list(dir, &tally.sink, &pos), 0);
        churn();
    }
    for (int i = 0; i < MANY; i++)
        cr_assert_eq(tally.seen[i], 1);
}

Test(overlay, a_private_file_is_withheld_under_any_name_or_mode)
{
    AUTO_PATH struct path found = {0};
    struct file *file;

    host_file("private", "decoy", 0640);
    cr_assert_eq(mkdir("closed", 0750), 0);
    host_file("closed/file", "decoy", 0644);
    cr_assert_eq(look_up("/closed/file"), -EACCES);
    cr_assert_eq(move("/private", "/moved"), 0);
    cr_assert_eq(path_lookup(FROM_CWD, "/moved", 0, &found), 0);
    cr_assert_eq(vfs_chmod(found, 0777), 0);
    cr_assert_eq(dentry_open(found, O_RDONLY, &file), -EACCES);
    cr_assert_eq(dentry_open_exec(found, &file), -EACCES);
}

Test(overlay, a_link_that_the_host_swaps_in_is_not_followed)
{
    struct file *file;

    cr_assert_eq(look_up("/many/1"), 0);
    cr_assert(unlink("many/1") == 0 && symlink("../dir/file", "many/1") == 0);
    cr_assert_eq(path_open(FROM_CWD, "/many/1", O_RDONLY, 0, &file), -ELOOP);
    cr_assert_eq(look_up("/many/2"), 0);
    cr_assert(unlink("many/2") == 0 && mkfifo("many/2", 0644) == 0);
    cr_assert_eq(path_open(FROM_CWD, "/many/2", O_RDONLY, 0, &file), -ESTALE);
}

Test(overlay, the_hosts_procfs_is_shown_empty)
{
    cr_assert_eq(mount_host("/host", &(struct host_mount){.fd = open("/", O_PATH)}), 0);
    cr_assert_eq(look_up("/host/proc"), 0);
    cr_assert_eq(look_up("/host/proc/version"), -ENOENT);
}

Test(overlay, a_step_that_runs_out_of_memory_changes_nothing)
{
    for (uint64_t room = 0;; room += 16) {
        account_set_limit(ACCOUNT_MEMORY, account_used(ACCOUNT_MEMORY) + room);

        int error = move("/dir/file", "/many/1");

        account_set_limit(ACCOUNT_MEMORY, SMALL_MEMORY);
        cr_assert_str_eq(text_at("/many/1"), error ? "" : "host");
        cr_assert_eq(look_up("/dir/file"), error ? 0 : -ENOENT);
        if (!error)
            break;
        cr_assert_eq(error, -ENOMEM);
    }
}
