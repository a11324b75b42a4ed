/*
 * Takes the lock files that git would, so that the host's git neither changes a ref between its
 * being read and written, nor is overtaken in the middle of its own work. A lock of ours names its
 * process, so that the commit which finishes a killed one can take it over.
 */
#include <signal.h>

#include "base/timer.h"
#include "helpers/commit/repository/parts.h"

#define MARK             "cordon "
#define PATIENCE         (2 * SECOND)
#define PATIENCE_IN_STEP (50 * MILLISECOND) /* the next batch tries again */
#define RETRY_USECONDS   10000

static bool is_abandoned(struct share *share, const char *path)
{
    struct stat st;
    AUTO_BYTES char *text = share_contents(share, path, 32, &st);
    long pid =
        text && strncmp(text, MARK, strlen(MARK)) == 0 ? strtol(text + strlen(MARK), NULL, 10) : 0;

    return pid > 0 && kill((pid_t)pid, 0) && errno == ESRCH;
}

/* False if somebody else has it. Where no lock can be made, neither can git make one. */
static bool try_lock(struct repository *repo, const char *path)
{
    bool abandoned = is_abandoned(repo->share, path);
    struct spot spot;

    if (share_find(repo->share, path, &spot))
        return true;
    if (abandoned)
        unlinkat(spot.dir, spot.name, 0);

    AUTO_CLOSE int fd = openat(spot.dir, spot.name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);

    if (fd < 0)
        return errno != EEXIST;
    (void)dprintf(fd, MARK "%d\n", getpid());
    fields_add(&repo->locks, "lock", path);
    if (repo->locks.failed)
        unlinkat(spot.dir, spot.name, 0);
    return true;
}

/* The file is `len` bytes of `start`, and then `name`. */
static void lock(struct repository *repo, const char *start, size_t len, const char *name,
                 nanos deadline)
{
    struct path_text path = path_printf("%.*s%s.lock", (int)len, start, name);

    while (!try_lock(repo, path.text)) {
        if (time_now() > deadline)
            return fields_add(&repo->locks, "busy", path.text);
        usleep(RETRY_USECONDS);
    }
}

static bool is_locked_itself(const struct change *member)
{
    return member->git_kind == GIT_FILE_INDEX || member->git_kind == GIT_FILE_SHALLOW ||
           (member->git_kind == GIT_FILE_REF && strcmp(basename(member->path), "HEAD") != 0);
}

void repository_lock(struct repository *repo)
{
    nanos deadline = time_now() + (repo->share->in_step ? PATIENCE_IN_STEP : PATIENCE);
    const char *head_locked = NULL;
    bool has_refs = false;

    members_for_each(at, repo) {
        const struct change *directory = change_set_parent_of(repo->set, at);
        size_t len = strlen(at->path);
        bool is_head = goes_together(at) && strcmp(basename(at->path), "HEAD") == 0;

        has_refs = has_refs || at->git_kind >= GIT_FILE_PACKED_REFS;
        /* A lock would keep its directory from being removed. */
        if (directory && !S_ISDIR(change_new_type(directory)))
            continue;
        if (is_locked_itself(at))
            lock(repo, at->path, len, "", deadline);
        if (!is_head || strstr(at->path + repo->len, "logs/refs/"))
            continue;

        /* A HEAD's reflog comes soon after it, and has the same lock. */
        len -= strlen(at->git_kind == GIT_FILE_LOG ? "logs/HEAD" : "HEAD");
        if (!head_locked || strncmp(head_locked, at->path, len) != 0 ||
            strcmp(head_locked + len, "HEAD") != 0)
            lock(repo, at->path, len, "HEAD", deadline);
        head_locked = at->path;
    }
    if (has_refs)
        lock(repo, repo->first, repo->len, "packed-refs", deadline);
}

void repository_unlock(struct repository *repo)
{
    struct spot spot;

    fields_for_each(path, fields_of(&repo->locks), "lock")
        if (share_find(repo->share, path, &spot) == 0)
            unlinkat(spot.dir, spot.name, 0);
    text_release(&repo->locks);
}
