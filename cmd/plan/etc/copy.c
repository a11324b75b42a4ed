#include "cmd/plan/etc/copy.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <ftw.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "abi/secrets/contents.h"
#include "base/checksum.h"
#include "base/host/cache.h"
#include "base/host/descriptor.h"
#include "base/host/procfs.h"
#include "base/host/resolve.h"
#include "base/timer.h"
#include "cmd/plan/etc/packaged.h"

#define PREFIX     "etc-3-" /* with the version of the rules */
#define FILE_MAX   (8 * MIB)
#define COPY_MAX   (256 * MIB)
#define DAY        (24 * 60 * 60)
#define WALK_DEPTH 16
#define TURN_WAIT  (5 * SECOND)

/* How the host itself is run is no program's configuration. /etc/profile would reset PATH. */
static const char *const of_the_host[] = {
    "apparmor*", "apt",        "cron*", "init.d",   "logrotate*", "pam.*",
    "profile",   "rc[0-9S].d", "ssh",   "sudoers*", "systemd",    "udev",
};

/* ---- What is public. ---- */

/* nftw passes no context. */
static struct {
    bool (*is_shared_anyway)(const char *path);
    struct table files;
    size_t bytes;
} walk;

static bool is_of_the_host(const char *path)
{
    for (size_t i = 0; i < ARRAY_SIZE(of_the_host); i++)
        if (fnmatch(of_the_host[i], path + strlen("/etc/"), FNM_PATHNAME) == 0)
            return true;
    return false;
}

/* The bytes that are judged are the ones that are copied. An empty file would match any other. */
static bool read_entry(struct etc_file *file)
{
    char target[PATH_MAX];
    struct text text = {0};

    if (S_ISLNK(file->mode)) {
        ssize_t len = readlink(file->path, target, sizeof target);

        text_append(&text, target, MAX(len, 0));
    } else if (S_ISREG(file->mode) && walk.bytes < COPY_MAX) {
        AUTO_CLOSE int fd = open(file->path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);

        if (read_whole(fd, FILE_MAX, &text))
            text_release(&text);
    }
    file->bytes = text.data;
    walk.bytes += file->len = text.len;
    return text.data && text.len;
}

static int visit(const char *path, const struct stat *st, int type, struct FTW *at)
{
    mode_t public = S_ISDIR(st->st_mode) ? S_IROTH | S_IXOTH : S_IROTH;

    if (at->level == 0)
        return FTW_CONTINUE;
    if (type == FTW_NS || (st->st_mode & public) != public || is_of_the_host(path) ||
        (!S_ISREG(st->st_mode) && walk.is_shared_anyway(path)))
        return type == FTW_D ? FTW_SKIP_SUBTREE : FTW_CONTINUE;

    struct etc_file file = {word_printf("%s", path), st->st_mode, .modified = st->st_mtim};

    if (type == FTW_D ? fnmatch("/etc/*/*.d", path, 0) == 0 : read_entry(&file))
        table_add(&walk.files, file.path, memcpy(word_alloc(sizeof file), &file, sizeof file));
    return FTW_CONTINUE;
}

/* A company's own package may ship a password. Examples of them are usual in comments. */
static bool has_secret(const struct etc_file *file)
{
    for (const char *line = file->bytes, *end; *line; line = end + (*end != '\0')) {
        line += strspn(line, " \t");
        end = strchrnul(line, '\n');
        if (!strchr("#;", *line) && contents_set_secret(line, end - line))
            return true;
    }
    return false;
}

static bool is_public(const struct etc_file *file)
{
    if (S_ISDIR(file->mode))
        return false;
    if (S_ISREG(file->mode))
        return file->is_packaged && !has_secret(file);

    AUTO_BYTES char *real = realpath(file->path, NULL);
    const char *named = path_clean(path_clean(file->path, ".."), file->bytes);
    const struct etc_file *target = real ? table_find(&walk.files, real) : NULL;

    if (!real || !(path_is_within(named, "/etc") || path_is_within(named, "/usr") ||
                   path_is_within(named, "/lib")))
        return false;
    return (target && is_public(target)) || path_is_within(real, "/usr") ||
           walk.is_shared_anyway(real);
}

/* ---- The copy. ---- */

static int write_entry(int top, const struct etc_file *file)
{
    char *name = word_printf("%s", file->path + strlen("/etc/"));

    for (char *slash = name; (slash = strchr(slash, '/')); *slash++ = '/') {
        *slash = '\0';
        if (mkdirat(top, name, 0755) && errno != EEXIST)
            return -errno;
    }
    if (S_ISLNK(file->mode))
        return symlinkat(file->bytes, top, name) ? -errno : 0;

    AUTO_CLOSE int fd =
        openat(top, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, file->mode & 0755);

    if (fd < 0 || write(fd, file->bytes, file->len) != (ssize_t)file->len)
        return -EIO;
    return futimens(fd, (struct timespec[]){file->modified, file->modified}) ? -errno : 0;
}

static int remove_entry(const char *path, const struct stat *st, int type, struct FTW *at)
{
    return remove(path);
}

static void remove_tree(const char *path)
{
    nftw(path, remove_entry, WALK_DEPTH, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}

/* A run holds a shared lock on its copy, from a moment after it has opened it. */
static void remove_old_copies(const char *cache)
{
    AUTO_DIR DIR *listing = opendir(cache);
    struct stat st;

    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        const char *path = path_clean(cache, entry->d_name), *gone = word_printf("%s~", path);
        AUTO_CLOSE int fd = fnmatch("etc-[0-9]*", entry->d_name, 0) ? -1 : cache_open_private(path);

        if (fd >= 0 && fstat(fd, &st) == 0 && st.st_mtime < time(NULL) - DAY &&
            flock(fd, LOCK_EX | LOCK_NB) == 0 && rename(path, gone) == 0)
            remove_tree(gone);
    }
}

static void make_copy(const char *path)
{
    char *draft = word_printf("%s.XXXXXX", path);
    AUTO_CLOSE int top = mkdtemp(draft) ? open(draft, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;

    if (top < 0)
        return;
    umask(022);

    int error = nftw("/etc", visit, WALK_DEPTH, FTW_PHYS | FTW_ACTIONRETVAL) || fchmod(top, 0755);

    packages_vouch(&walk.files);
    table_for_each(struct etc_file, file, &walk.files)
        if (!error && is_public(file))
            error = write_entry(top, file);
    /* A program that finds its settings may insist on the conf.d beside them, however empty. */
    table_for_each(struct etc_file, file, &walk.files)
        if (S_ISDIR(file->mode))
            mkdirat(top, file->path + strlen("/etc/"), 0755);
    if (error || renameat2(AT_FDCWD, draft, AT_FDCWD, path, RENAME_NOREPLACE))
        remove_tree(draft);
    remove_old_copies(path_clean(path, ".."));
}

/* Runs that start together leave the work to the first, unless that has been stopped. */
static void wait_for_turn(const char *cache)
{
    int lock = open(path_clean(cache, "etc.lock"), O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    nanos deadline = time_now() + TURN_WAIT;

    while (flock(lock, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK && time_now() < deadline)
        usleep(10 * 1000);
}

/* In a process of its own, so that the warden is left with nothing of what it read. */
static void have_copy_made(const char *path)
{
    pid_t pid = fork();

    if (pid == 0) {
        wait_for_turn(path_clean(path, ".."));
        if (access(path, F_OK))
            make_copy(path);
        _exit(0);
    }
    if (pid > 0)
        TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
}

/*
 * A copy is not flushed, so it serves for one boot. It also serves for one week, which is less than
 * it takes for files in /var/tmp to be cleaned away.
 */
static const char *name_copy(const char *witness)
{
    char boot[PROC_TEXT_BYTES];
    struct stat st;

    if (stat(witness, &st))
        return NULL;
    proc_read(boot, "/proc/sys/kernel/random/boot_id");

    const char *key = word_printf("%s %lx %lx %lx %lx", boot, st.st_dev, st.st_ino,
                                  timespec_to_nanos(st.st_ctim), time(NULL) / (7 * DAY));

    return word_printf(PREFIX "%016lx", checksum_bytes(key, strlen(key)));
}

int etc_copy_open(bool (*is_shared_anyway)(const char *path), const char **path)
{
    const char *witness = packages_witness(), *name = witness ? name_copy(witness) : NULL;
    const struct host_cache *cache = name ? cache_of_host() : NULL;

    if (!cache)
        return -ENOENT;
    walk.is_shared_anyway = is_shared_anyway;
    *path = path_clean(cache->path, name);
    if (cache->has_room && faccessat(cache->fd, name, F_OK, 0))
        have_copy_made(*path);

    /* This one is never closed. The other may be replaced on its way to the sentry. */
    int held = openat(cache->fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

    if (held < 0 || flock(held, LOCK_SH))
        return -errno;
    return open_resolving(held, ".", O_PATH, 0);
}

bool etc_copy_is_current(int copy, const char *path)
{
    struct stat ours, hosts;

    return copy >= 0 && fstatat(copy, path + strlen("/etc/"), &ours, AT_SYMLINK_NOFOLLOW) == 0 &&
           S_ISREG(ours.st_mode) && lstat(path, &hosts) == 0 && hosts.st_mode == ours.st_mode &&
           hosts.st_size == ours.st_size &&
           timespec_to_nanos(hosts.st_mtim) == timespec_to_nanos(ours.st_mtim);
}
