/*
 * Puts a repository's changes to the helper (abi/helpers/repository.h). libgit2 wants files with
 * names, so the guest's are laid out in a private directory for as long as the helper runs.
 */
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <string.h>
#include <sys/mman.h>

#include "abi/stored/kept.h"
#include "base/host/message.h"
#include "base/timer.h"
#include "helpers/commit/repository/parts.h"
#include "helpers/commit/share/broker.h"
#include "helpers/commit/write/conflict.h"

#define CLOCK_SLACK_SECONDS 2

struct asking {
    struct repository *repo;
    struct share scratch;
    FILE *request;
};

static bool is_append(const struct change *change, enum git_file kind)
{
    return kind == GIT_FILE_LOG && change->file && change->file->head.edits.target &&
           (change->file->head.kind == RECORD_PATCH || !change->gone);
}

static bool needs_contents(const struct change *change, enum git_file kind)
{
    return kind > GIT_FILE_NOTE && !is_draft(kind, change->path);
}

bool repository_can_show(const struct change *change, enum git_file kind)
{
    if (!change->file || change->file->head.kind != RECORD_PATCH || !needs_contents(change, kind))
        return true;
    return is_append(change, kind) && change->file->head.edits.cut == EDITS_NO_CUT;
}

bool repository_is_released(const struct share *share, const char *path)
{
    char text[2 * PATH_MAX];
    size_t root_len = share->root_len;

    share_whole_path(share, path, text);
    for (struct shared_path at = {text, root_len, root_len, share->guest_path};
         share->release.count && shared_path_descend(&at);)
        if (globs_match(share->release, &at))
            return true;
    return false;
}

static int enter(struct asking *asking, const char *side, const char *path, char name[PATH_MAX],
                 struct spot *spot)
{
    if (snprintf(name, PATH_MAX, "%s/%s", side, path + asking->repo->len) >= PATH_MAX)
        return -ENAMETOOLONG;
    return share_enter(&asking->scratch, name, spot);
}

static int create(struct asking *asking, const char *side, const char *path)
{
    char name[PATH_MAX];
    struct spot spot;
    int error = enter(asking, side, path, name, &spot);
    int fd = error ?: openat(spot.dir, spot.name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

    return error ?: fd < 0 ? -errno : fd;
}

static int write_at(int fd, struct piece piece, uint64_t offset)
{
    piece.offset = offset;
    return write_piece(fd, piece, 0, &(uint64_t){0});
}

/* The guest's file at `path` has the bytes of the host's at `source`. */
static int lay_link(struct asking *asking, const char *path, const char *source)
{
    struct share *share = asking->repo->share;
    char name[PATH_MAX], target[2 * PATH_MAX];
    struct spot spot;
    struct stat st;

    if (share_stat(share, source, &st) || !S_ISREG(st.st_mode))
        return 0;
    share_whole_path(share, source, target);
    return enter(asking, "new", path, name, &spot)
               ?: symlinkat(target, spot.dir, spot.name) ? -errno
                                                         : 0;
}

/* A pack and its index are read together, though an earlier batch or try may have written one. */
static int lay_companion(struct asking *asking, const char *path)
{
    char other[PATH_MAX + 1];
    const char *dot = strrchr(path, '.') ?: "";
    const char *suffix = strcmp(dot, ".idx") == 0    ? ".pack"
                         : strcmp(dot, ".pack") == 0 ? ".idx"
                                                     : NULL;

    if (!suffix)
        return 0;
    (void)snprintf(other, sizeof other, "%.*s%s", (int)(dot - path), path, suffix);
    return lay_link(asking, other, other);
}

static int lay_new(struct asking *asking, const struct change *change, enum git_file kind)
{
    struct stat st;

    if (kind == GIT_FILE_OBJECT && share_stat(asking->repo->share, change->path, &st) == 0)
        return 0; /* the host's stays */
    if (change_has(change, KEEPS_DATA))
        return lay_link(asking, change->path, (change->source ?: change)->path);

    AUTO_CLOSE int fd = create(asking, "new", change->path);
    bool appends = is_append(change, kind);
    uint64_t end = 0;
    int error = MIN(fd, 0);

    for (struct piece piece = {0}; !error && record_next_piece(change->file, &piece);
         end += piece.len)
        error = write_at(fd, piece, appends ? end : piece.offset);
    return error ?: !appends && ftruncate(fd, (off_t)change->file->head.size) ? -errno : 0;
}

/* Returns an `enum repository_base`, or -errno. */
static int lay_old(struct asking *asking, struct change *change, enum git_file kind)
{
    struct piece old;

    if (!change->gone || S_ISDIR(change_old_type(change)))
        return BASE_ABSENT;
    if (change_has_base(asking->repo->share, change))
        return BASE_HOST;
    if (!goes_together(kind) || !change_old_contents(change, &old))
        return BASE_UNKNOWN;

    AUTO_CLOSE int fd = create(asking, "old", change->path);

    return fd < 0 ? fd : write_at(fd, old, 0) ?: BASE_SAVED;
}

static void put_file(FILE *request, struct repository_file head, const char *path)
{
    head.path_size = strlen(path) + 1;
    (void)fwrite(&head, sizeof head, 1, request);
    (void)fwrite(path, head.path_size, 1, request);
}

static int put_member(struct asking *asking, const struct member *member)
{
    struct repository *repo = asking->repo;
    struct change *change = change_set_get(repo->set, member->path);
    enum git_file kind = change->fate == FATE_OPEN ? member->kind : GIT_FILE_OBEYED;

    if (member->advised || (kind == GIT_FILE_OBEYED &&
                            (change->file || !strstr(member->path + repo->len, "worktrees/"))))
        return 0;

    /* To git, a directory that takes a ref's place is its removal. */
    bool present = S_ISREG(change_new_type(change));
    int base = lay_old(asking, change, kind), error = MIN(base, 0);

    if (!error && present && needs_contents(change, kind))
        error = lay_new(asking, change, kind)
                    ?: kind == GIT_FILE_OBJECT ? lay_companion(asking, change->path)
                                               : 0;
    put_file(asking->request,
             (struct repository_file){0, kind, base, present, is_append(change, kind),
                                      repository_is_released(repo->share, change->path)},
             member->path + repo->len);
    return error;
}

static void put_working_files(FILE *request, struct share *share, const struct change_set *set)
{
    struct git_finder finder = {.share = share, .set = set};
    char path[2 * PATH_MAX];

    changes_for_each(change, set) {
        (void)snprintf(path, sizeof path, "%s/%s", share->path[1] ? share->path : "", change->path);
        if (git_file_of(&finder, change) != GIT_FILE_WORKING)
            continue;

        bool is_stale = S_ISREG(change_old_type(change)) && S_ISREG(change_new_type(change)) &&
                        !change_has(change, KEEPS_DATA) && !share->in_step &&
                        !change_has_base(share, change);

        put_file(request,
                 (struct repository_file){.kind = GIT_FILE_WORKING,
                                          .base = is_stale ? BASE_UNKNOWN : BASE_HOST,
                                          .present = !!change->file},
                 path);
    }
}

/* A set does not say when its run began, but the times of its files come close. */
static int64_t first_write(const struct repository *repo)
{
    int64_t first = nanos_to_timespec(time_real()).tv_sec;

    for (size_t i = 0; i < repo->count; i++) {
        const struct change *change = change_set_get(repo->set, repo->members[i].path);

        if (S_ISREG(change_new_type(change)) && !change_has(change, KEEPS_DATA))
            first = MIN(first, MAX(change->file->head.mtime_sec, 0));
    }
    return first - CLOCK_SLACK_SECONDS;
}

static int put_request(struct asking *asking)
{
    struct repository *repo = asking->repo;
    struct repository_request head = {first_write(repo), repo->share->force, repo->share->in_step};
    int error = 0;

    (void)fwrite(&head, sizeof head, 1, asking->request);
    for (size_t i = 0; !error && i < repo->count; i++)
        error = put_member(asking, &repo->members[i]);
    put_working_files(asking->request, repo->share, repo->set);
    if (repo->share->worktree)
        put_working_files(asking->request, repo->share->worktree, repo->share->worktree_set);
    return error ?: fflush(asking->request) ? -errno : 0;
}

static int take_advice(struct asking *asking)
{
    struct repository *repo = asking->repo;
    const struct share *share = repo->share;
    char directory[2 * PATH_MAX];
    const char *const args[] = {"cordon-git", "repository",
                                directory,    asking->scratch.path,
                                share->path,  share->worktree ? share->worktree->path : NULL,
                                NULL};

    directory[snprintf(directory, sizeof directory, "%s/%.*s", share->path[1] ? share->path : "",
                       (int)repo->len, repo->members->path) -
              1] = '\0';

    AUTO_CLOSE int output = broker_run(args, fileno(asking->request), "examine", directory);

    return output < 0 ? output : read_whole(output, SIZE_MAX, &repo->advice);
}

static int remove_entry(const char *path, const struct stat *st, int type, struct FTW *place)
{
    (void)remove(path);
    return 0;
}

/* Returns a positive errno if this place will not do. */
static int ask_in(struct repository *repo, const char *place)
{
    char path[PATH_MAX];
    struct asking asking = {repo, {.path = path, .guest_path = path}, NULL};

    (void)snprintf(path, sizeof path, "%s/cordon-git-XXXXXX", place);
    if (*place != '/' || !mkdtemp(path))
        return *place == '/' ? errno : ENOENT;

    int request = memfd_create("request", MFD_CLOEXEC), error = -share_open(&asking.scratch);

    if (!error && !(asking.request = fdopen(request, "w")))
        error = errno;
    error = error ?: -put_request(&asking) ?: take_advice(&asking);
    if (asking.request)
        (void)fclose(asking.request);
    else
        fd_close_at(&request);
    share_leave(&asking.scratch);
    fd_close_at(&asking.scratch.root);
    nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
    return error;
}

int repository_ask(struct repository *repo)
{
    const char *const places[] = {getenv("TMPDIR") ?: "", "/tmp", "/var/tmp", kept_place(0),
                                  "/dev/shm"};
    int error = ENOENT;

    for (size_t i = 0; error > 0 && i < ARRAY_SIZE(places); i++)
        error = ask_in(repo, places[i]);
    if (error > 0)
        error = complain_errno(-error, "cannot lay out the changes to a repository in /tmp");
    if (error)
        text_release(&repo->advice);
    return error;
}

bool repository_next_advice(const struct repository *repo, struct advised *item)
{
    struct repository_advice head;
    size_t left = repo->advice.len - item->next;

    if (left < sizeof head)
        return false;
    memcpy(&head, repo->advice.data + item->next, sizeof head);
    left -= sizeof head;

    const char *path = repo->advice.data + item->next + sizeof head;

    if (!head.path_size || head.path_size > left || head.size > left - head.path_size ||
        path[head.path_size - 1])
        return false;
    item->advice = head.advice;
    item->mode = head.mode;
    item->bytes = path + head.path_size;
    item->len = head.size;
    item->next += sizeof head + head.path_size + head.size;
    if (snprintf(item->path, PATH_MAX, "%.*s%s", (int)repo->len, repo->members->path, path) >=
            PATH_MAX ||
        !path_is_clean(path))
        *item->path = '\0';
    return true;
}
