#include "helpers/commit/guard/git.h"

#include <fnmatch.h>

#define GITFILE "gitdir: "
#define PLANS   "@(rebase-merge|rebase-apply|sequencer)"

/* What each file of a git directory is. The first match counts; with none, it is obeyed. */
static const struct {
    const char *pattern;
    enum git_file kind;
    bool in_worktrees; /* each linked worktree has its own */
} files[] = {
    {"hooks/+([!/]).sample", GIT_FILE_PLAIN, false},
    {"hooks/*", GIT_FILE_OBEYED, false},
    {"@(*.lock|packed-refs.new|gc.pid|gc.log|index.stash.*|next-index-*)", GIT_FILE_LITTER, true},
    {"objects/[0-9a-f][0-9a-f]/@(+([0-9a-f])|tmp_+([!./]))", GIT_FILE_OBJECT, false},
    {"objects/pack/@(pack-+([0-9a-f]).@(pack|idx|promisor|mtimes|keep)|tmp_+([!./]))",
     GIT_FILE_OBJECT, false},
    {"objects/info/?(http-)alternates", GIT_FILE_OBEYED, false},
    {"objects/*", GIT_FILE_LITTER, false},
    {"lfs/objects/*", GIT_FILE_OBJECT, false},
    {"@(lfs/@(tmp|cache|logs)/*|info/refs|?(logs/)" RESCUE_REFS "*)", GIT_FILE_LITTER, false},
    {"sharedindex.+([0-9a-f])", GIT_FILE_OBJECT, true},
    {"@(HEAD|refs/*)", GIT_FILE_REF, true},
    {"logs/@(HEAD|refs/*)", GIT_FILE_LOG, true},
    {"index", GIT_FILE_INDEX, true},
    {"packed-refs", GIT_FILE_PACKED_REFS, false},
    {"shallow", GIT_FILE_SHALLOW, false},
    {"config", GIT_FILE_CONFIG, false},
    {"info/exclude", GIT_FILE_EXCLUDE, false},
    {"description", GIT_FILE_PLAIN, false},
    {"@(@(MERGE|CHERRY_PICK|REVERT)_HEAD|MERGE_AUTOSTASH)", GIT_FILE_STATE, true},
    {PLANS "/*", GIT_FILE_PLAN, true},
    {"@(@(FETCH|ORIG|REBASE)_HEAD|+([A-Z_])_@(EDITMSG|MSG)|MERGE_@(MODE|RR)|AUTO_MERGE|"
     "EDIT_DESCRIPTION|BISECT_@(LOG|START|TERMS|NAMES|EXPECTED_REV|ANCESTORS_OK|HEAD))",
     GIT_FILE_NOTE, true},
    {"rr-cache/+([0-9a-f])/@(pre|post|this)image*([.0-9])", GIT_FILE_NOTE, false},
};

/* In a directory that is not yet a git directory, but that a later commit could make one. */
static const char *const obeyed[] = {"config", "config.worktree", "commondir", "hooks",
                                     "rebase-merge"};
static const char *const marks[] = {"HEAD", "commondir", "objects", "refs"};

/* A directory of the share, as the host has it and, unless `set` is NULL, as the set adds to it. */
struct folder {
    struct share *share;
    const struct change_set *set;
    const char *path;
    size_t len; /* with its slash, if it is not the top */
};

static struct folder folder_of(struct share *share, const struct change_set *set, const char *path)
{
    return (struct folder){share, set, path, basename(path) - path};
}

static struct folder folder_above(struct folder folder)
{
    const char *slash = folder.len ? memrchr(folder.path, '/', folder.len - 1) : NULL;

    folder.len = slash ? slash + 1 - folder.path : 0;
    return folder;
}

static bool is_named(struct folder folder, const char *name)
{
    size_t start = folder_above(folder).len;

    return folder.len - start == strlen(name) + 1 &&
           strncasecmp(folder.path + start, name, strlen(name)) == 0;
}

static bool has(struct folder folder, const char *name)
{
    struct path_text path = path_printf("%.*s%s", (int)folder.len, folder.path, name);
    struct stat st;

    return strlen(path.text) < PATH_MAX &&
           ((folder.set && change_set_find(folder.set, path.text)) ||
            share_stat(folder.share, path.text, &st) != -ENOENT);
}

/* git takes any such directory for a repository, even in the middle of a checkout. */
static bool is_repository(struct folder folder)
{
    return is_named(folder, ".git") || (has(folder, "objects") && has(folder, "refs")) ||
           (has(folder, "HEAD") && has(folder, "commondir"));
}

static bool is_git_directory(struct folder folder)
{
    return is_named(folder, ".git") || (has(folder, "HEAD") && is_repository(folder));
}

static const char *after_slash(const char *path)
{
    const char *slash = strchr(path, '/');

    return slash ? slash + 1 : NULL;
}

/* What follows "worktrees/NAME/", or NULL. */
static const char *in_worktree(const char *path)
{
    return strncmp(path, "worktrees/", 10) == 0 ? after_slash(path + 10) : NULL;
}

/* The outermost git directory counts, but for those of its submodules. */
static void find_directory(struct git_finder *finder, const char *path)
{
    struct folder folder = {finder->share, finder->set, path, 0};
    const char *modules = path; /* no git directory can start before this */

    finder->found = false;
    for (const char *end = path; end; end = after_slash(end)) {
        folder.len = end - path;
        if (end < modules || !(is_git_directory(folder) ||
                               (!folder.len && strcmp(basename(finder->share->path), ".git") == 0)))
            continue;
        finder->found = true;
        finder->len = folder.len;
        modules = in_worktree(end) ?: end;
        if (strncmp(modules, "modules/", 8) != 0)
            break;
        modules += 9;
    }
}

enum git_file git_kind_in_directory(const char *path)
{
    const char *own = in_worktree(path);

    if (strlen(path) > 2 * NAME_MAX)
        return GIT_FILE_OBEYED;
    if (own && fnmatch("@(gitdir|commondir|locked)", own, FNM_EXTMATCH) == 0)
        return GIT_FILE_WORKTREE;
    for (size_t i = 0; i < ARRAY_SIZE(files); i++)
        if ((!own || files[i].in_worktrees) &&
            fnmatch(files[i].pattern, own ?: path, FNM_EXTMATCH) == 0)
            return files[i].kind;
    return GIT_FILE_OBEYED;
}

/* git takes some to mean something by being there. */
static enum git_file kind_of_directory(const char *path)
{
    const char *own = in_worktree(path) ?: path;

    if (fnmatch(PLANS, own, FNM_EXTMATCH) == 0)
        return GIT_FILE_PLAN;
    return fnmatch("*.lock", path, 0) == 0 ? GIT_FILE_LITTER : GIT_FILE_PLAIN;
}

enum git_file git_file_of(struct git_finder *finder, const struct change *change)
{
    const char *path = change->path;
    size_t len = basename(path) - path;

    if (!finder->last || len != (size_t)(basename(finder->last) - finder->last) ||
        strncmp(path, finder->last, len) != 0)
        find_directory(finder, path);
    finder->last = path;
    if (!finder->found || !*path)
        return GIT_FILE_WORKING;

    mode_t before = change_old_type(change), after = change_new_type(change);

    /* A directory in a file's place is that file's removal. */
    return (!before || S_ISDIR(before)) && (after ? S_ISDIR(after) : before)
               ? kind_of_directory(path + finder->len)
               : git_kind_in_directory(path + finder->len);
}

bool git_is_removed(const struct git_finder *finder)
{
    const struct change *head =
        change_set_get(finder->set, path_printf("%.*sHEAD", (int)finder->len, finder->last).text);

    return head && !head->file;
}

bool git_would_run(struct share *share, const struct change_set *set, const char *path)
{
    struct folder after = folder_of(share, set, path), before = folder_of(share, NULL, path);
    const char *name = basename(path);
    struct shared_path last = {name, strlen(name), 0, ""};

    if (globs_match(GLOBS(obeyed), &last))
        return is_repository(after) && (!is_git_directory(after) || strcasecmp(name, "hooks") == 0);
    if (!globs_match(GLOBS(marks), &last) || has(before, name) || is_repository(before) ||
        !is_repository(after))
        return false;
    for (size_t i = 0; i < ARRAY_SIZE(obeyed); i++)
        if (has(before, obeyed[i]))
            return true;
    return false;
}

/* A file's one line, without its end; or "". */
static struct path_text only_line(const struct record *file)
{
    struct piece piece = {0};
    bool is_line = !file->head.edits.target && record_next_piece(file, &piece) &&
                   piece.len == file->head.size && piece.len < PATH_MAX &&
                   memchr(piece.bytes, '\n', piece.len) == piece.bytes + piece.len - 1;

    return path_printf("%.*s", (int)piece.len - 1, is_line ? piece.bytes : "");
}

static bool is_executable(mode_t mode)
{
    return S_ISREG(mode) && (mode & S_IXUSR);
}

bool git_would_obey(struct git_finder *finder, const struct change *change, mode_t host_type)
{
    enum git_file kind = git_file_of(finder, change);
    mode_t type = change_new_type(change);

    if (kind == GIT_FILE_WORKING && strcasecmp(basename(change->path), ".git") == 0)
        return (host_type && !S_ISDIR(host_type)) || (type && !S_ISDIR(type));
    if (kind == GIT_FILE_WORKING)
        return finder->share->git_is_unread &&
               (is_executable(type ? change->file->head.mode : 0) ||
                is_executable(share_mode(finder->share, change->path)));
    if (kind == GIT_FILE_OBEYED || S_ISLNK(host_type) || (type && !S_ISREG(type) && !S_ISDIR(type)))
        return true;
    /* A directory in the place of the index, say, removes it. */
    if (S_ISDIR(type) && host_type && !S_ISDIR(host_type))
        return !strstr(change->path, "refs/");
    if (kind == GIT_FILE_WORKTREE && type && strcmp(basename(change->path), "commondir") == 0)
        return strcmp(only_line(change->file).text, "../..") != 0;
    return git_is_removed(finder);
}

/* Does a `.git` file name a git directory that another in this share keeps for it? */
static bool names_own_directory(struct folder folder, const char *line)
{
    const char *root = folder.share->path, *target = line + strlen(GITFILE);
    char path[2 * PATH_MAX];

    if (strncmp(line, GITFILE, strlen(GITFILE)) != 0)
        return false;
    if (*target == '/' && (!path_is_within(target, root) || !target[strlen(root)]))
        return false;
    if (*target == '/') {
        target += strlen(root) + 1;
        folder.len = 0;
    }
    for (; folder.len && strncmp(target, "../", 3) == 0; target += 3)
        folder = folder_above(folder);
    if (!*target || !path_is_clean(target) ||
        snprintf(path, sizeof path, "%.*s%s/HEAD", (int)folder.len, folder.path, target) >=
            PATH_MAX)
        return false;

    struct git_finder finder = {.share = folder.share, .set = folder.set};

    folder = folder_of(folder.share, folder.set, path);
    find_directory(&finder, path);
    return finder.found && is_git_directory(folder) &&
           (finder.len == folder.len ? strstr(path, "/modules/") != NULL
                                     : strcmp(in_worktree(path + finder.len) ?: "", "HEAD") == 0);
}

bool git_is_harmless(struct share *share, const struct change_set *set, const struct change *change,
                     bool directory_is_held)
{
    struct folder folder = folder_of(share, set, change->path);
    const char *name = basename(change->path);

    if (!change->file)
        return strcmp(name, ".git") == 0 && S_ISREG(change_old_type(change)) && folder.len &&
               !directory_is_held;
    if (S_ISDIR(change_new_type(change)))
        return strcmp(name, "hooks") == 0 && !directory_is_held;
    if (!S_ISREG(change_new_type(change)))
        return false;
    if (is_named(folder, "hooks") && is_repository(folder_above(folder)))
        return strcmp(strrchr(name, '.') ?: "", ".sample") == 0;
    return !directory_is_held && strcmp(name, ".git") == 0 &&
           names_own_directory(folder, only_line(change->file).text);
}

bool git_starts_at(struct share *share, const struct change_set *set, const char *path, size_t len)
{
    struct folder folder = {share, set, path, len};

    return has(folder, ".git") || (!is_named(folder, ".git") && is_git_directory(folder));
}
