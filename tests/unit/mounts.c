/* One file system, seen through two mounts: /a, and its directory "sub" again at /b. */
#include <criterion/criterion.h>
#include <errno.h>
#include <unistd.h>

#include "vfs/core/attributes.h"
#include "vfs/core/path.h"
#include "vfs/io/arena.h"
#include "vfs/tree/tree.h"

/* Borrowed: a name in memory lasts until it is removed. */
static struct path at(const char *name)
{
    AUTO_PATH struct path path = {0};

    cr_assert_eq(path_lookup(FROM_CWD, name, 0, &path), 0, "%s", name);
    return path;
}

static const char *text_of(struct path path)
{
    static char text[PATH_MAX];

    cr_assert_geq(path_text(path, text, sizeof text), 0);
    return text;
}

static int move(const char *old, const char *new)
{
    AUTO_LOCATION struct location from = {0};
    AUTO_LOCATION struct location to = {0};

    return path_locate(FROM_CWD, old, PATH_ENTRY, &from)
               ?: path_locate(FROM_CWD, new, PATH_ENTRY, &to) ?: location_rename(&from, &to, 0);
}

static void set_up(void)
{
    cr_assert_geq(arena_init(), 0);
    cr_assert_eq(mount_memory("/", 0755, 0), 0);
    cr_assert_eq(mount_memory("/a", 0755, 0), 0);
    cr_assert_eq(tree_add_text("/a/sub/dir/file", "text"), 0);
    cr_assert_eq(mount_bind("/b", at("/a/sub").dentry), 0);
}

TestSuite(mounts, .init = set_up);

Test(mounts, one_dentry_has_a_path_in_each)
{
    cr_assert_eq(at("/a/sub/dir").dentry, at("/b/dir").dentry);
    cr_assert_str_eq(text_of(at("/a/sub/dir")), "/a/sub/dir");
    cr_assert_str_eq(text_of(at("/b/dir")), "/b/dir");
    cr_assert_str_eq(text_of(at("/a/sub/..")), "/a");
    cr_assert_str_eq(text_of(at("/b/..")), "/");
}

Test(mounts, names_do_not_cross_between_them)
{
    cr_assert_eq(move("/a/sub/dir/file", "/b/file"), -EXDEV);
    cr_assert_eq(path_link(FROM_CWD, "/b/file", at("/a/sub/dir/file")), -EXDEV);
    cr_assert_eq(move("/b/dir/file", "/b/file"), 0);
    cr_assert_str_eq(text_of(at("/a/sub/file")), "/a/sub/file");
}

Test(mounts, each_forbids_only_its_own)
{
    AUTO_FILE struct file *file = NULL, *program = NULL;

    cr_assert_eq(vfs_chmod(at("/b/dir/file"), 0755), 0);
    at("/b").mount->read_only = at("/b").mount->no_exec = true;
    cr_assert_eq(path_open(FROM_CWD, "/b/dir/file", O_WRONLY, 0, &file), -EROFS);
    cr_assert_eq(path_remove(FROM_CWD, "/b/dir/file", false), -EROFS);
    cr_assert_eq(dentry_open_exec(at("/b/dir/file"), &program), -EACCES);
    cr_assert_eq(path_open(FROM_CWD, "/b/dir/file", O_RDONLY, 0, &file), 0);
    cr_assert_eq(vfs_chmod(file_path(file), 0), -EROFS);
    cr_assert_eq(dentry_open_exec(at("/a/sub/dir/file"), &program), 0);
    cr_assert_eq(path_remove(FROM_CWD, "/a/sub/dir/file", false), 0);
}

Test(mounts, what_is_covered_stays_and_is_busy)
{
    AUTO_PATH struct path none = {0};

    cr_assert_eq(mount_memory("/b/dir", 0755, 0), 0);
    cr_assert_eq(path_lookup(FROM_CWD, "/b/dir/file", 0, &none), -ENOENT);
    cr_assert_eq(path_inode(at("/a/sub/dir/file"))->size, 4);
    cr_assert_eq(path_remove(FROM_CWD, "/b/dir", true), -EBUSY);
    cr_assert_eq(move("/a/sub/dir", "/a/other"), -EBUSY);
}

Test(mounts, dot_dot_leaves_a_pile_of_mounts)
{
    cr_assert_eq(mount_memory("/b/dir", 0755, 0) ?: mount_memory("/b/dir", 0700, 0), 0);
    cr_assert_eq(path_inode(at("/b/dir"))->mode, S_IFDIR | 0700);
    cr_assert(path_equal(at("/b/dir/.."), at("/b")));
}

Test(mounts, dot_dot_never_leads_out_of_what_a_mount_shows)
{
    struct path dir = at("/b/dir");
    AUTO_PATH struct path none = {0};

    cr_assert_eq(move("/a/sub/dir", "/a/dir"), 0);
    cr_assert_eq(path_lookup(dir, "..", 0, &none), -ENOENT);
}
