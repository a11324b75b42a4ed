/*
 * Puts a repository's changes to the helper (abi/helpers/repository.h). libgit2 wants files with
 * names, so the guest's are laid out in a private directory for as long as the helper runs.
 */
#include <ftw.h>

#include "abi/stored/kept.h"
#include "base/timer.h"
#include "helpers/commit/repository/parts.h"
#include "helpers/commit/share/broker.h"
#include "helpers/commit/write/conflict.h"

#define CLOCK_SLACK_SECONDS 2

struct asking {
    struct repository *repo;
    struct share scratch;
    struct text request;
};

static bool is_append(const struct change *member)
{
    return member->git_kind == GIT_FILE_LOG && member->file && member->file->head.edits.target &&
           (member->file->head.kind == RECORD_PATCH || !member->gone);
}

static bool needs_contents(const struct change *member)
{
    return member->git_kind > GIT_FILE_NOTE && !is_draft(member);
}

bool repository_can_show(const struct change *member)
{
    if (!member->file || member->file->head.kind != RECORD_PATCH || !needs_contents(member))
        return true;
    return is_append(member) && member->file->head.edits.cut == EDITS_NO_CUT;
}

bool repository_is_released(const struct share *share, const char *path)
{
    struct path_text whole = share_whole_path(share, path);

    for (struct shared_path at = share_part(share, whole.text, share->root_len);
         share->release.count && shared_path_descend(&at);)
        if (globs_match(share->release, &at))
            return true;
    return false;
}

/* Makes a link to `target` and returns 0; or with NULL, a file, and returns that. Or -errno. */
static int create(struct asking *asking, const char *side, const char *path, const char *target)
{
    struct path_text name = path_printf("%s/%s", side, path + asking->repo->len);
    struct spot spot;
    int error = share_enter(&asking->scratch, name.text, &spot);

    if (error)
        return error;

    int fd = target ? symlinkat(target, spot.dir, spot.name)
                    : openat(spot.dir, spot.name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

    return fd < 0 ? -errno : fd;
}

/* The guest's file at `path` has the bytes of the host's at `source`. */
static int lay_link(struct asking *asking, const char *path, const char *source)
{
    struct share *share = asking->repo->share;

    if (!S_ISREG(share_mode(share, source)))
        return 0;
    return create(asking, "new", path, share_whole_path(share, source).text);
}

/* A pack and its index are read together, though an earlier batch or try may have written one. */
static int lay_companion(struct asking *asking, const struct change *member)
{
    const char *path = member->path, *dot = strrchr(path, '.') ?: "";
    bool is_index = strcmp(dot, ".idx") == 0;

    if (member->git_kind != GIT_FILE_OBJECT || (!is_index && strcmp(dot, ".pack") != 0))
        return 0;

    struct path_text other =
        path_printf("%.*s.%s", (int)(dot - path), path, is_index ? "pack" : "idx");

    return lay_link(asking, other.text, other.text);
}

static int lay_new(struct asking *asking, const struct change *member)
{
    if (member->git_kind == GIT_FILE_OBJECT && share_mode(asking->repo->share, member->path))
        return 0; /* the host's stays */
    if (change_has(member, KEEPS_DATA))
        return lay_link(asking, member->path, (member->source ?: member)->path);

    AUTO_CLOSE int fd = create(asking, "new", member->path, NULL);

    if (fd < 0)
        return fd;
    if (is_append(member))
        return append_pieces(fd, -1, member->file, 0, &(uint64_t){0});
    return write_pieces(fd, member->file, UINT64_MAX, member->file->head.size);
}

/* Returns an `enum repository_base`, or -errno. */
static int lay_old(struct asking *asking, struct change *member)
{
    if (!member->gone || S_ISDIR(change_old_type(member)))
        return BASE_ABSENT;
    if (change_has_base(asking->repo->share, member))
        return BASE_HOST;
    if (!goes_together(member) || member->fate != FATE_OPEN ||
        !change_old_contents(member, &(struct piece){0}))
        return BASE_UNKNOWN;

    AUTO_CLOSE int fd = create(asking, "old", member->path, NULL);

    return fd < 0 ? fd : write_pieces(fd, member->was, UINT64_MAX, 0) ?: BASE_SAVED;
}

static void put_file(struct text *request, struct repository_file head, const char *path)
{
    head.path_size = strlen(path) + 1;
    text_append(request, &head, sizeof head);
    text_append(request, path, head.path_size);
}

static int put_member(struct asking *asking, struct change *member)
{
    const char *name = member->path + asking->repo->len;
    enum git_file kind = member->fate == FATE_OPEN ? member->git_kind : GIT_FILE_OBEYED;

    if (member->advised ||
        (kind == GIT_FILE_OBEYED && (member->file || !strstr(name, "worktrees/"))))
        return 0;

    /* To git, a directory that takes a ref's place is its removal. */
    bool present = S_ISREG(change_new_type(member));
    bool released = repository_is_released(asking->repo->share, member->path);
    int base = lay_old(asking, member);

    if (base < 0)
        return base;
    put_file(&asking->request,
             (struct repository_file){0, kind, base, present, is_append(member), released}, name);
    return present && needs_contents(member)
               ? lay_new(asking, member) ?: lay_companion(asking, member)
               : 0;
}

static void put_working_files(struct text *request, struct share *share,
                              const struct change_set *set)
{
    struct git_finder finder = {.share = share, .set = set};

    changes_for_each(change, set) {
        struct repository_file head = {0, GIT_FILE_WORKING, BASE_HOST, .present = !!change->file};

        if (git_file_of(&finder, change) != GIT_FILE_WORKING)
            continue;
        if (S_ISREG(change_old_type(change)) && S_ISREG(change_new_type(change)) &&
            !change_has(change, KEEPS_DATA) && !share->in_step && !change_has_base(share, change))
            head.base = BASE_UNKNOWN;
        put_file(request, head, share_whole_path(share, change->path).text);
    }
}

/* A set does not say when its run began, but the times of its files come close. */
static int64_t first_write(const struct repository *repo)
{
    int64_t first = nanos_to_timespec(time_real()).tv_sec;

    members_for_each(member, repo)
        if (S_ISREG(change_new_type(member)) && !change_has(member, KEEPS_DATA))
            first = MIN(first, MAX(member->file->head.mtime_sec, 0));
    return first - CLOCK_SLACK_SECONDS;
}

static int put_request(struct asking *asking)
{
    struct repository *repo = asking->repo;
    struct repository_request head = {first_write(repo), repo->share->force, repo->share->in_step};
    int error = 0;

    text_append(&asking->request, &head, sizeof head);
    members_for_each(member, repo)
        error = error ?: put_member(asking, member);
    put_working_files(&asking->request, repo->share, repo->set);
    if (repo->share->worktree)
        put_working_files(&asking->request, repo->share->worktree, repo->share->worktree_set);
    return error;
}

static int take_advice(struct asking *asking)
{
    struct repository *repo = asking->repo;
    const struct share *share = repo->share;
    struct path_text directory =
        share_whole_path(share, path_printf("%.*s", MAX(repo->len - 1, 0), repo->first).text);
    struct helper_job job = {"examine",
                             directory.text,
                             {"cordon-git", "repository", directory.text, asking->scratch.path,
                              share->path, share->worktree ? share->worktree->path : NULL}};

    return broker_run(&job, &asking->request, &repo->advice);
}

static int remove_entry(const char *path, const struct stat *st, int type, struct FTW *place)
{
    (void)remove(path);
    return 0;
}

/* Returns a positive errno if this place will not do. */
static int ask_in(struct repository *repo, const char *place)
{
    struct path_text path = path_printf("%s/cordon-git-XXXXXX", place);
    struct asking asking = {repo, .scratch = {.path = path.text, .guest_path = path.text}};

    if (*place != '/' || !mkdtemp(path.text))
        return *place == '/' ? errno : ENOENT;

    int error = -share_open(&asking.scratch) ?: -put_request(&asking) ?: take_advice(&asking);

    text_release(&asking.request);
    share_leave(&asking.scratch);
    fd_close_at(&asking.scratch.root);
    nftw(path.text, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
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
    cursor_copy(&item->rest, &item->head, sizeof item->head);

    const char *path = (const char *)cursor_take(&item->rest, item->head.path_size);

    item->bytes = (const char *)cursor_take(&item->rest, item->head.size);
    if (!item->bytes || !item->head.path_size || path[item->head.path_size - 1])
        return false;
    item->path = path_printf("%.*s%s", repo->len, repo->first, path);
    if (strlen(item->path.text) >= PATH_MAX || !path_is_clean(path))
        *item->path.text = '\0';
    item->change = change_set_get(repo->set, item->path.text);
    return true;
}
