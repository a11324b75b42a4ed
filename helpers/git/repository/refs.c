/*
 * Merges refs by their values, so that it does not matter which side has packed which. Where the
 * value that the guest started from was not saved, its reflog or the history tells it.
 */
#include "helpers/git/repository/refs.h"

static const char *guest_value(const struct ref *ref)
{
    const struct file *packed = changed("", PACKED_REFS);

    if (ref->file && ref->file->present)
        return read_line(GUEST, ref->name) ?: "";
    /* Then the host has packed it since the guest removed it. */
    if (ref->file && !packed && !ref->host_loose)
        return NULL;
    /* The host's file overshadows whatever the guest has packed, unless that is new work. */
    if (!ref->file && ref->host_loose &&
        (same(ref->packed[GUEST], ref->packed[BASE]) ||
         (ref->packed[GUEST] && host_has_object(ref->packed[GUEST]))))
        return ref->host_loose;
    return ref->packed[GUEST];
}

static const char *guess_base(const struct ref *ref)
{
    static const char neither[] = "?";
    struct moves moves = log_moves(ref->name, ref->host);

    if (after(ref->guest, SYMBOLIC) || after(ref->host, SYMBOLIC))
        return neither;
    if (moves.logged && !same(ref->name, "refs/stash"))
        return moves.from;
    if (!ref->guest) {
        if (!ref->file && !changed("logs/", ref->name))
            return NULL; /* the host has made it */
        return ref->host_loose ? neither : ref->host;
    }
    if (!ref->host || descends_from(ref->guest, ref->host))
        return ref->host;
    if (moves.logged && same(moves.from, ref->host))
        return ref->host;

    bool only_packed = !ref->file || !ref->file->present;

    return only_packed && host_has_object(ref->guest) ? ref->guest : neither;
}

static const char *base_value(const struct ref *ref, bool packed_is_known)
{
    enum repository_base base = ref->file ? ref->file->base : BASE_ABSENT;

    if (base == BASE_HOST || base == BASE_SAVED)
        return read_line(BASE, ref->name);
    /* git packs no symbolic ref, so the host's packing cannot have taken one away. */
    packed_is_known |= !ref->host && after(ref->guest, SYMBOLIC);
    return base == BASE_ABSENT && packed_is_known ? ref->packed[BASE] : guess_base(ref);
}

static void merge(struct ref *ref, bool packed_is_known)
{
    ref->merged = ref->host = ref->host_loose ?: ref->packed[HOST];
    ref->guest = guest_value(ref);
    if (same(ref->guest, ref->host) || after(ref->name, RESCUE_REFS))
        return;

    const char *base = base_value(ref, packed_is_known);

    if (same(ref->guest, base))
        return;
    if (ref->guest && !ref_is_well_formed(ref->name, ref->guest)) {
        hold(ref_owner(ref), "it is not a ref as git would write it");
        return;
    }
    if (after(ref->name, "refs/replace/"))
        hold(ref_owner(ref), "it would make git show one object for another");
    if (!same(ref->host, base) &&
        !conflict(ref_owner(ref), word_printf("%s has moved on the host too", ref->name)))
        history_keep(ADVICE_WRITE, ref->name, ref->host);
    ref->merged = ref->guest;
}

/* A ref's name cannot be another's directory. */
static void check_name(const struct ref *ref)
{
    char *name = word_printf("%s", ref->name);

    for (char *slash; ref->merged && (slash = strrchr(name, '/'));) {
        *slash = '\0';

        const struct ref *above = table_find(&refs, name);

        if (above && above->merged && (!above->host || !ref->host))
            advise_text(ADVICE_CONFLICT, ref_owner(ref->host ? above : ref),
                        word_printf("%s and %s cannot both exist", name, ref->name));
    }
}

/* In a repository that the guest has cloned, these are a stranger's, as in any clone. */
static bool is_upstreams(const struct ref *ref)
{
    return after(ref->name, "refs/remotes/") || (repo.is_fresh && after(ref->name, "refs/tags/"));
}

static void note_change(const struct ref *ref)
{
    const char *value = ref_resolve(ref, true);

    if (!repo.is_fresh || !is_upstreams(ref))
        history_note_new(ref_owner(ref), value);
    if (!is_upstreams(ref) && same(value, ref->merged)) {
        history_keep(ADVICE_RESCUE, ref->name, value);
        history_keep(ADVICE_REMOVE, ref->name, value);
    }
}

/* The ref whose reflog is at `path`. */
static const char *ref_of_log(const char *path)
{
    const char *name = after(path, "worktrees/");
    int own = name ? (int)(strchr(name, '/') + 1 - path) : 0;

    return word_printf("%.*s%s", own, path, path + own + strlen("logs/"));
}

void refs_merge(void)
{
    bool packed_is_known = refs_read();

    repo.is_fresh = true;
    table_for_each(struct ref, ref, &refs) {
        merge(ref, packed_is_known);
        if (ref->host && !after(ref->host, SYMBOLIC) && !after(ref->name, RESCUE_REFS)) {
            history_note_known(ref->host);
            repo.is_fresh = false;
        }
    }
    table_for_each(struct ref, ref, &refs) {
        check_name(ref);
        if (!same(ref->merged, ref->host))
            note_change(ref);
    }
    table_for_each(struct worktree, tree, &repo.worktrees)
        head_check(tree);
    table_for_each(struct file, file, &repo.files)
        if (file->kind == GIT_FILE_LOG && !file->advised)
            log_merge(file, ref_of_log(file->path), ref_named(ref_of_log(file->path))->merged);
    refs_write();
}
