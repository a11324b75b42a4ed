/*
 * cordon-commit: all that parses a change set, judges it or writes it. It is started by a warden,
 * as `cordon-commit serve`; or the `cordon` command becomes it, as `cordon-commit COMMAND
 * FIELD...`, for `apply`, `diff` and `kept`. Either way it confines itself (broker.h) before it
 * reads a set.
 */
#include <signal.h>
#include <sys/file.h>

#include "base/host/status.h"
#include "helpers/commit/guard/guard.h"
#include "helpers/commit/output/layer.h"
#include "helpers/commit/repository/repository.h"
#include "helpers/commit/run/run.h"
#include "helpers/commit/share/broker.h"

/* Changes that were saved, and the directory that they are for. */
static struct change_set set;
static struct share share;
static struct kept own; /* if cordon kept them, and the user did not save them */

/* One that others could change meanwhile is copied. The user's own needs no room on a full disk. */
static int load_set(int fd)
{
    AUTO_SPOOL struct spool spool = SPOOL_EMPTY;
    struct stat st;

    if (fstat(fd, &st) == 0 && st.st_uid == geteuid() && !(st.st_mode & (S_IWGRP | S_IWOTH)))
        return change_set_load(&set, fd);
    return spool_fill_all(&spool, fd, UINT64_MAX) ?: change_set_load(&set, spool.fd);
}

/* Whoever has it now may write it, or throw it away. */
static int take_kept(int fd, const char *path)
{
    struct stat st;

    if (flock(fd, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK) {
        complain(0, "waiting for %s, which a review or a commit is using", path);
        if (flock(fd, LOCK_EX) == 0 && fstat(fd, &st) == 0 && !st.st_nlink)
            return complain(-ENOENT, "it has been written or thrown away meanwhile");
    }
    (void)snprintf(own.path, sizeof own.path, "%s", path);
    own.is_given = true;
    own.lock = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    return 0;
}

static int load_kept(int fd, const char *path, bool writes)
{
    int error = writes ? take_kept(fd, path) : 0;

    if (error)
        return error;
    if ((error = load_set(fd)) == -EBADMSG)
        return complain(error, "%s is damaged, or is from a later release of cordon", path);
    return error ? complain_errno(error, "cannot read %s", path) : 0;
}

/* Leaves it nothing of the caller's but stdout and stderr. `path` becomes stdin. */
static int take_input(const char *path)
{
    int fd = open(path, O_RDONLY | O_NOCTTY);

    if (fd < 0 || dup2(fd, STDIN_FILENO) < 0 || close_range(STDERR_FILENO + 1, ~0U, 0))
        return complain_errno(-errno, "cannot read %s", path);
    /* If one of those two is closed, what is printed must not go to the next file that is opened.
     */
    for (int stream = STDOUT_FILENO; stream <= STDERR_FILENO; stream++)
        if (fcntl(stream, F_GETFD) < 0)
            dup2(STDIN_FILENO, stream);
    return 0;
}

static int load(struct fields options, bool writes)
{
    const char *path = fields_get(options, "file") ?: "";
    const char *directory = fields_get(options, "directory") ?: "";
    char start[sizeof CHANGE_SET_NAME] = "";
    int error = take_input(path);

    if (error)
        return error;
    share.guarded = true;
    share.force = fields_get(options, "force");
    share.path = share.guest_path = realpath(directory, NULL);
    share_take_options(&share, options);
    if ((error = share.path ? share_open(&share) : -errno))
        return complain_errno(error, "%s", directory);

    struct confinement wall = {&(struct grant){share.root, writes}, 1, .keeps = writes,
                               .given = writes ? path : NULL};

    if ((error = broker_confine(&wall)))
        return error;
    if (pread(STDIN_FILENO, start, sizeof start - 1, 0) < 0)
        return complain_errno(-errno, "cannot read %s", path);
    error = strcmp(start, CHANGE_SET_NAME) == 0 ? load_kept(STDIN_FILENO, path, writes)
                                                : layer_load(&set, STDIN_FILENO, path, &share);
    if (!error)
        guard_judge(&share, &set);
    return error;
}

static int apply(struct fields options)
{
    if (load(options, true) || !commit_and_tell(&share, &set, "", &own))
        return STATUS_FAILED;
    return 0;
}

static int diff(struct fields options)
{
    AUTO_TEXT struct text fields = {0};
    bool as_patch = fields_get(options, "patch");

    if (load(options, false) || repositories_review(&share, &set))
        return STATUS_FAILED;

    int error = as_patch ? patch_add(&share, &set, &fields) : 0;

    if (!as_patch)
        review_list(&share, &set, "", &fields);
    if (error || fields.failed)
        return complain(STATUS_FAILED, "cannot show %s: %s", fields_get(options, "file"),
                        strerror(error ? -error : ENOMEM));
    patch_show(fields_get(fields_of(&fields), "patch") ?: "");
    listing_print(fields_of(&fields), stdout);
    return 0;
}

static int kept(struct fields options)
{
    tzset();
    if (take_input("/dev/null") || broker_confine(&(struct confinement){0}))
        return STATUS_FAILED;
    return kept_list(fields_get(options, "prune"));
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        int (*run)(struct fields options);
    } commands[] = {{"apply", apply}, {"diff", diff}, {"kept", kept}};
    static struct text options;

    signal(SIGCHLD, SIG_DFL);
    if (argc == 2 && strcmp(argv[1], "serve") == 0)
        return run_serve();
    for (int i = 2; i < argc; i++)
        text_append(&options, argv[i], strlen(argv[i]) + 1);
    for (size_t i = 0; argc > 1 && !options.failed && i < ARRAY_SIZE(commands); i++) {
        if (strcmp(argv[1], commands[i].name) != 0)
            continue;

        int status = commands[i].run(fields_of(&options));

        broker_stop();
        return fflush(stdout) || ferror(stdout) ? complain(STATUS_FAILED, "cannot write the output")
                                                : status;
    }
    return complain(STATUS_FAILED, "cordon-commit is for cordon to run");
}
