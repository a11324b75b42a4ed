/*
 * A path is judged a component at a time, and what holds for a directory holds for all in it. Five
 * things can hold a change back: its name (zone.h), a secret's name (abi/secrets/names.h), its part
 * in a repository (git.h), something of the host's that leads to it (leads.h), and, if it is a
 * link, where it leads (links.h). The host's files are trusted; nothing in the set is.
 */
#include "helpers/commit/guard/guard.h"

#include "helpers/commit/guard/git.h"
#include "helpers/commit/guard/hidden.h"
#include "helpers/commit/guard/leads.h"
#include "helpers/commit/guard/links.h"
#include "helpers/commit/guard/zone.h"
#include "helpers/commit/share/sources.h"

/* What holds for one component of a path, and for all below it. */
struct level {
    size_t len; /* of the host's path up to here */
    enum secrecy secrecy;
    enum zone zone;
    bool hidden_on_host, hide_asked, released;
    bool is_run; /* by git, or by way of a lead */
};

struct guard {
    struct share *share;
    const struct change_set *set;
    struct leads leads;
    struct git_finder git;
    size_t depth;
    /* The path last judged, whose levels the next mostly shares. */
    char text[2 * PATH_MAX];
    struct level levels[PATH_MAX / 2 + 1];
};

/* A link that is being judged. */
struct link {
    struct guard *guard;
    const char *path;
    bool among_dependencies;
};

/* `text` ends at this level, for now. */
static struct level judge_level(struct guard *guard, const struct level *parent,
                                const struct shared_path *path, bool is_directory)
{
    struct share *share = guard->share;
    const char *inside = path->text + share->root_len + 1;
    struct level level = *parent;
    struct stat st;

    level.len = path->len;
    level.zone = zone_of(parent->zone, path, is_directory);
    level.secrecy = secrecy_of(&share->secrets, parent->secrecy, path, is_directory);
    /* What git has committed is no secret, unless the user says so. */
    level.hide_asked = level.hide_asked || globs_match(share->secrets.hide, path);
    if (level.secrecy == SECRECY_HIDDEN && !level.hidden_on_host)
        level.hidden_on_host = share_stat(share, inside, &st) != -ENOENT &&
                               (level.hide_asked || !hidden_is_committed(share, inside));
    level.released = level.released || globs_match(share->release, path);
    level.is_run =
        level.is_run || leads_to(&guard->leads, LEAD_END, inside) ||
        (leads_to(&guard->leads, LEAD_COMMANDS, inside) && level.zone != ZONE_DEPENDENCIES) ||
        git_would_run(share, guard->set, inside);
    return level;
}

static struct level judge_path(struct guard *guard, const char *inside, bool is_directory)
{
    char *text = guard->text + guard->share->root_len + 1;
    size_t same = 0;

    while (inside[same] && inside[same] == text[same])
        same++;
    /* The last path's own level may not have been judged as a directory. */
    guard->depth -= guard->depth > 0;
    while (guard->depth && guard->text + guard->levels[guard->depth].len >= text + same)
        guard->depth--;
    memcpy(text, inside, strlen(inside) + 1);

    struct shared_path path =
        share_part(guard->share, guard->text, guard->levels[guard->depth].len);

    for (; shared_path_descend(&path); guard->depth++) {
        char next = guard->text[path.len];

        guard->text[path.len] = '\0';
        guard->levels[guard->depth + 1] =
            judge_level(guard, &guard->levels[guard->depth], &path, next || is_directory);
        guard->text[path.len] = next;
    }
    return guard->levels[guard->depth];
}

static bool is_hidden(const struct level *level)
{
    return level->secrecy == SECRECY_HIDDEN && level->hidden_on_host;
}

static bool is_held_by_name(const struct level *level)
{
    return level->zone == ZONE_HELD ||
           (level->secrecy == SECRECY_HIDDEN && level->zone != ZONE_DEPENDENCIES);
}

/* Once the set is written; 0 if there will be nothing. */
static mode_t final_type(struct guard *guard, const char *path)
{
    const struct change *change = change_set_find(guard->set, path);

    if (!change)
        return share_mode(guard->share, path) & S_IFMT;
    return strcmp(change->path, path) == 0 ? change_new_type(change) : S_IFDIR;
}

static bool link_may_end_at(const struct link *link, const char *path)
{
    if (!*path)
        return true;

    mode_t type = final_type(link->guard, path);
    struct level end = judge_path(link->guard, path, S_ISDIR(type));

    if (is_hidden(&end) || end.released)
        return !is_hidden(&end);
    /* A package's own dot-named files would no longer be out of the way. */
    if (end.zone == ZONE_DEPENDENCIES && !link->among_dependencies && (!type || S_ISDIR(type)))
        return false;
    return !is_held_by_name(&end) && !end.is_run && end.zone != ZONE_GIT;
}

static bool is_in_bin_of_venv(const struct link *link)
{
    const char *name = strrchr(link->path, '/') ?: link->path;
    int top = (int)(name - link->path) - (int)strlen("bin");

    if (top < 0 || strncmp(link->path + top, "bin/", 4) != 0 || (top && link->path[top - 1] != '/'))
        return false;
    return link->among_dependencies ||
           final_type(link->guard, path_printf("%.*spyvenv.cfg", top, link->path).text);
}

/* Every Python environment has links to the interpreter that it was made with. */
static bool link_may_leave_for(const struct link *link, const char *path)
{
    static const char *const interpreters[] = {"bin/python", "bin/python[23]*", "bin/pypy*"};
    struct shared_path end = {path, strlen(path), 0, ""};
    struct stat st;

    return is_in_bin_of_venv(link) && path_is_clean(path + 1) &&
           globs_match(GLOBS(interpreters), &end) &&
           (stat(path, &st) ? errno == ENOENT : S_ISREG(st.st_mode) && (st.st_mode & S_IXUSR));
}

static bool link_may_lead_to(void *link, const char *whole)
{
    const char *path = path_in_share(((struct link *)link)->guard->share, whole);

    return path ? link_may_end_at(link, path) : link_may_leave_for(link, whole);
}

static bool link_is_inert(struct guard *guard, const char *path, const char *target)
{
    struct link link = {guard, path, judge_path(guard, path, true).zone == ZONE_DEPENDENCIES};
    struct link_walk walk = {guard->share, guard->set, link_may_lead_to, .context = &link};

    return link_is_allowed(&walk, path, target);
}

/* A link in the place of a directory would lead the host to files of any name. */
static bool link_diverts(struct guard *guard, const char *path)
{
    struct shared_path whole = share_part(guard->share, guard->text, strlen(guard->text));

    return zone_leads_to_held(&whole) || leads_to(&guard->leads, LEAD_WAY, path);
}

/* The fate of a file of this type that comes to `path`, or goes from it. */
static enum fate judge_file(struct guard *guard, const char *path, mode_t type, const char *target)
{
    struct level level = judge_path(guard, path, S_ISDIR(type));

    if (is_hidden(&level))
        return FATE_HIDDEN;
    if (level.released)
        return FATE_OPEN;
    return is_held_by_name(&level) || level.is_run ||
                   (S_ISLNK(type) && link_diverts(guard, path)) ||
                   (target && !link_is_inert(guard, path, target))
               ? FATE_HELD
               : FATE_OPEN;
}

/* What the host has is replaced, and so is judged too. */
static enum fate judge_both(struct guard *guard, const char *path, mode_t before, mode_t after,
                            const char *target)
{
    enum fate going = before && before != after ? judge_file(guard, path, before, NULL) : FATE_OPEN;

    if (going != FATE_OPEN || (before && !after))
        return going;
    return judge_file(guard, path, after, target);
}

/* Some of what git makes has a held name, and is known by its contents to be harmless. */
static bool is_plain_git_file(struct guard *guard, const struct change *change)
{
    struct level level = judge_path(guard, change->path, S_ISDIR(change_new_type(change)));
    const struct level *parent = &guard->levels[guard->depth - 1];

    return !is_held_by_name(parent) && level.secrecy != SECRECY_HIDDEN &&
           !leads_to(&guard->leads, LEAD_END, change->path) &&
           git_is_harmless(guard->share, guard->set, change, parent->is_run);
}

/* By the run that made the set, whose options `cordon apply` does not know. */
static bool was_held(const struct change *change)
{
    return change_has(change, WAS_HELD) || (change->gone && (change->gone->head.flags & WAS_HELD));
}

/*
 * The sentry has vetted what a guest saw, and the stamp shows that this is the same file. Another
 * tool's layer, or a forged set, touches it blindly.
 */
static bool touches_secret(struct guard *guard, const struct change *change)
{
    struct share *share = guard->share;
    struct stat st;

    if (share->in_step || share_stat(share, change->path, &st) || !S_ISREG(st.st_mode) ||
        (change_base(change) != STAMP_ANY && stamp_matches(change_base(change), stamp_of(&st))))
        return false;

    enum secrecy secrecy = judge_path(guard, change->path, false).secrecy;

    return ((secrecy != SECRECY_SHOWN && leads_to(&guard->leads, LEAD_SECRET, change->path)) ||
            hidden_by_contents(share, change->path, secrecy)) &&
           !hidden_is_committed(share, change->path);
}

static enum fate judge(struct guard *guard, const struct change *change)
{
    mode_t before = share_mode(guard->share, change->path) & S_IFMT,
           after = change_new_type(change);
    enum fate fate = judge_both(guard, change->path, before, after,
                                S_ISLNK(after) ? record_target(change->file).text : NULL);

    if (S_ISREG(before) && touches_secret(guard, change))
        return FATE_HIDDEN;

    /* An index or a ref is held for what it brings in, and that is asked afresh. */
    bool stays_held = was_held(change) && git_file_of(&guard->git, change) < GIT_FILE_STATE;

    if (fate == FATE_OPEN && (stays_held || git_would_obey(&guard->git, change, before)) &&
        !judge_path(guard, change->path, false).released)
        fate = FATE_HELD;
    return fate == FATE_HELD && (!before || !after) && is_plain_git_file(guard, change) ? FATE_OPEN
                                                                                        : fate;
}

static bool is_covered(const struct share *share, const char *path)
{
    for (size_t i = 0; i < share->covered.count; i++)
        if (path_is_within(path, share->covered.items[i]))
            return true;
    return hidden_was_reported(share, path);
}

static bool holds_nothing_back(const struct share *share)
{
    return !share->guarded || share->file_name;
}

struct guard *guard_new(struct share *share, const struct change_set *set)
{
    struct guard *guard = must_allocate(calloc(1, sizeof *guard));

    guard->share = share;
    guard->set = set;
    guard->git = (struct git_finder){.share = share, .set = set};
    guard->levels[0] = (struct level){share->root_len, .secrecy = secrecy_of_share(share->path)};
    *(char *)mempcpy(guard->text, share->path, share->root_len) = '/';
    if (!holds_nothing_back(share))
        leads_find(&guard->leads, share, set);
    return guard;
}

void guard_free(struct guard *guard)
{
    leads_release(&guard->leads);
    share_leave(guard->share);
    free(guard);
}

enum fate guard_fate_of(struct guard *guard, const char *path, mode_t mode, const char *target)
{
    if (!*path || strlen(path) >= PATH_MAX || !path_is_clean(path))
        return FATE_HELD;
    if (is_covered(guard->share, path))
        return FATE_HIDDEN;
    if (holds_nothing_back(guard->share))
        return FATE_OPEN;
    return judge_both(guard, path, share_mode(guard->share, path) & S_IFMT, mode & S_IFMT,
                      S_ISLNK(mode) ? target : NULL);
}

static void judge_all(struct share *share, struct change_set *set)
{
    struct guard *guard = guard_new(share, set);

    changes_for_each(change, set) {
        /* Nothing is written there, but the host's file could still be copied from it. */
        if (change->fate == FATE_LOST && change->destination && judge(guard, change) == FATE_HIDDEN)
            change->fate = FATE_HIDDEN;
        if (change->fate != FATE_OPEN || !*change->path)
            continue;
        change->fate = judge(guard, change);
        change->guard_held = change->fate == FATE_HELD;
    }
    guard_free(guard);
}

void guard_judge(struct share *share, struct change_set *set)
{
    changes_for_each(change, set)
        if (is_covered(share, change->path))
            change->fate = FATE_HIDDEN;
    if (!holds_nothing_back(share) && set->count)
        judge_all(share, set);

    /* Such a change has no bytes but the hidden file's. */
    changes_for_each(change, set)
        if (change_has(change, KEEPS_DATA) && change->source && change->source->fate == FATE_HIDDEN)
            change->fate = FATE_HIDDEN;
    sources_strand(set);
}
