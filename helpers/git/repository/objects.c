/*
 * Objects. git believes that an object is what its name says, so each of the guest's is checked,
 * and none replaces one of the host's. The guest cannot know all that the host needs, so a file is
 * removed only if each object in it is also in a pack that arrives with the removal.
 */
#include <git2/sys/mempack.h>
#include <git2/sys/odb_backend.h>

#include "helpers/git/repository/repository.h"

#define PACKS "objects/pack/"

static git_odb *new_loose, *new_packs;
static bool is_partial;  /* it was cloned without some objects */
static bool is_precious; /* no object is ever to be removed */

static git_odb *odb_new(void)
{
    git_odb *odb;

    checked(git_odb_new(&odb));
    return odb;
}

static bool add_pack(git_odb *odb, const char *index)
{
    git_odb_backend *backend;

    return git_odb_backend_one_pack(&backend, index) == 0 &&
           git_odb_add_backend(odb, backend, 1) == 0;
}

static void add_loose(git_odb *odb)
{
    git_odb_backend *backend;

    checked(
        git_odb_backend_loose(&backend, word_printf("%s/new/objects", repo.scratch), -1, 0, 0, 0));
    checked(git_odb_add_backend(odb, backend, 1));
}

/* Reading compares the contents with the name. */
static int fail_if_forged(const git_oid *id, void *odb)
{
    git_odb_object *object;

    if (git_odb_read(&object, odb, id))
        return 1;
    git_odb_object_free(object);
    return 0;
}

static int fail_if_only_copy(const git_oid *id, void *unused)
{
    return !git_odb_exists_ext(new_packs, id, GIT_ODB_LOOKUP_NO_REFRESH);
}

static bool all_in_pack(const char *index, git_odb_foreach_cb fails)
{
    git_odb *odb = odb_new();
    bool all = add_pack(odb, index) && git_odb_foreach(odb, fails, odb) == 0;

    git_odb_free(odb);
    return all;
}

static bool loose_id(const char *path, git_oid *id)
{
    const char *name = after(path, "objects/");

    return name && strlen(name) == GIT_OID_HEXSZ + 1 && name[2] == '/' &&
           git_oid_fromstr(id, word_printf("%.2s%s", name, name + 3)) == 0;
}

static const char *sibling(const char *path, const char *suffix)
{
    return word_printf("%.*s%s", (int)(strrchr(path, '.') - path), path, suffix);
}

/* In a repository that the guest has made, there is nothing to impersonate. */
static bool pack_is_sound(const char *index)
{
    const char *path = word_printf("%s/new/%s", repo.scratch, index);

    if (repo.is_opaque)
        return !host_has("HEAD");
    return (!host_has("HEAD") || all_in_pack(path, fail_if_forged)) && add_pack(new_packs, path) &&
           add_pack(repo.odb, path);
}

static bool is_sound(const struct file *file)
{
    git_oid id;

    if (after(file->path, PACKS) && ends_with(file->path, ".idx"))
        return pack_is_sound(file->path);
    /* A pack is found through its index, so the two are checked when the second of them arrives. */
    if (after(file->path, PACKS) && ends_with(file->path, ".pack"))
        return !host_has(sibling(file->path, ".idx")) || pack_is_sound(sibling(file->path, ".idx"));
    return !loose_id(file->path, &id) || !fail_if_forged(&id, new_loose);
}

static void judge_arrival(const struct file *file)
{
    if (host_has(file->path) && !strstr(file->path, "/tmp_"))
        advise(ADVICE_DROP, file->path);
    else if (is_sound(file) || !hold(file->path, "its contents cannot be shown to match its name"))
        advise(ADVICE_PASS, file->path);
}

static bool is_redundant(const struct file *file)
{
    static struct table examined, redundant; /* packs, by their indexes */
    git_oid id;

    if (strstr(file->path, "/tmp_"))
        return file->base == BASE_HOST;
    if (is_precious)
        return false;
    if (loose_id(file->path, &id))
        return !fail_if_only_copy(&id, NULL);
    if (!after(file->path, PACKS) || host_has(PACKS "multi-pack-index") ||
        host_has(sibling(file->path, ".keep")))
        return false;

    const char *index = sibling(file->path, ".idx");
    const struct file *removal = changed("", index);

    if (table_add(&examined, index, index) && removal && !removal->present &&
        all_in_pack(path_on(HOST, index), fail_if_only_copy))
        table_add(&redundant, index, index);
    return table_find(&redundant, index);
}

/* libgit2 knows nothing of shallow clones, so it is shown their first commits without parents. */
static void graft(git_odb_backend *grafts, const char *hex)
{
    git_odb_object *object;
    git_oid id;

    if (git_oid_fromstr(&id, hex) || git_odb_read(&object, repo.odb, &id))
        return;

    const char *text = word_printf("%.*s", (int)git_odb_object_size(object),
                                   (const char *)git_odb_object_data(object));
    const char *author = strstr(text, "\nauthor ");

    if (author) {
        text = word_printf("%.*s%s", (int)strcspn(text, "\n"), text, author);
        checked(grafts->write(grafts, &id, text, strlen(text), GIT_OBJECT_COMMIT));
    }
}

static void graft_shallow_commits(void)
{
    char *rest = read_side(GUEST, "shallow").data;
    git_odb_backend *grafts;

    if (!rest)
        return;
    checked(git_mempack_new(&grafts));
    for (const char *line; (line = strsep(&rest, "\n"));)
        if (strlen(line) == GIT_OID_HEXSZ)
            graft(grafts, line);
    checked(git_libgit2_opts(GIT_OPT_ENABLE_STRICT_HASH_VERIFICATION, 0));
    checked(git_odb_add_backend(repo.odb, grafts, 100));
}

static bool has_promisor(const char *directory)
{
    struct table names = {0};

    list_directory(&names, directory);
    table_for_each(const char, name, &names)
        if (ends_with(name, ".promisor"))
            return true;
    return false;
}

void objects_open(void)
{
    is_partial = has_promisor(path_on(HOST, PACKS)) ||
                 (!host_has("HEAD") && has_promisor(word_printf("%s/new/" PACKS, repo.scratch)));
    is_precious = is_partial || setting("extensions.preciousobjects");
    if (repo.is_opaque || git_odb_open(&repo.host_odb, path_on(HOST, "objects")) ||
        git_odb_open(&repo.odb, path_on(HOST, "objects"))) {
        repo.host_odb = odb_new();
        repo.odb = odb_new();
    }
    new_packs = odb_new();
    add_loose(new_loose = odb_new());
    table_for_each(struct file, file, &repo.files)
        if (file->kind == GIT_FILE_OBJECT && file->present)
            judge_arrival(file);
    table_for_each(struct file, file, &repo.files)
        if (file->kind == GIT_FILE_OBJECT && !file->present)
            advise(is_redundant(file) ? ADVICE_PASS : ADVICE_DROP, file->path);
    add_loose(repo.odb);
    graft_shallow_commits();
    checked(git_repository_wrap_odb(&repo.objects, repo.odb));
}

bool object_exists(const git_oid *id)
{
    return is_partial || git_odb_exists(repo.odb, id);
}

git_commit *commit_at(const char *value)
{
    git_object *object, *commit;
    git_oid id;

    if (!value || strlen(value) != GIT_OID_HEXSZ || git_oid_fromstr(&id, value) ||
        git_object_lookup(&object, repo.objects, &id, GIT_OBJECT_ANY) ||
        git_object_peel(&commit, object, GIT_OBJECT_COMMIT))
        return NULL;
    return (git_commit *)commit;
}

bool descends_from(const char *value, const char *ancestor)
{
    git_commit *young = commit_at(value), *old = commit_at(ancestor);

    return young && old &&
           git_graph_descendant_of(repo.objects, git_commit_id(young), git_commit_id(old)) == 1;
}

bool host_has_object(const char *value)
{
    git_oid id;

    return git_oid_fromstr(&id, value) == 0 && git_odb_exists(repo.host_odb, &id);
}

git_tree *tree_at(const char *value)
{
    git_commit *commit = commit_at(value);
    git_tree *tree;

    return commit && git_commit_tree(&tree, commit) == 0 ? tree : NULL;
}
