/*
 * Refs as files, loose and packed. libgit2 reads them only in a whole repository and writes them
 * only in place, and here there are neither.
 */
#include <ftw.h>

#include "helpers/git/repository/refs.h"

#define SHA256_HEX_LEN 64

struct table refs;

struct ref *ref_named(const char *name)
{
    struct ref *ref = table_find(&refs, name);

    if (!ref) {
        ref = allocated(calloc(1, sizeof *ref));
        ref->name = word_printf("%s", name);
        table_add(&refs, ref->name, ref);
    }
    return ref;
}

static bool is_valid_name(const char *name)
{
    int valid;

    return git_reference_name_is_valid(&valid, name) == 0 && valid;
}

bool ref_is_well_formed(const char *name, const char *value)
{
    const char *target = after(value, SYMBOLIC);
    size_t len = strspn(value, "0123456789abcdef");

    if (!is_valid_name(name))
        return false;
    if (target)
        return after(target, "refs/") && !after(target, RESCUE_REFS) && is_valid_name(target);
    return !value[len] && (len == GIT_OID_HEXSZ || (repo.is_opaque && len == SHA256_HEX_LEN));
}

static void read_packed(enum side side, enum side from)
{
    char *rest = read_side(from, PACKED_REFS).data;

    for (char *line; (line = strsep(&rest, "\n"));) {
        const char *value = strsep(&line, " ");

        if (*value != '#' && *value != '^' && after(line, "refs/"))
            ref_named(line)->packed[side] = value;
    }
}

static void read_host_loose(const char *name)
{
    ref_named(name)->host_loose = read_line(HOST, name);
}

static int visit_loose(const char *path, const struct stat *st, int type, struct FTW *place)
{
    if (type != FTW_D && !ends_with(path, ".lock"))
        read_host_loose(path + strlen(repo.directory) + 1);
    return 0;
}

/* The loose ones come first, as in git: one that is being packed is then seen at least once. */
bool refs_read(void)
{
    const struct file *packed = changed("", PACKED_REFS);
    bool known = packed ? packed->base != BASE_UNKNOWN : !host_changed_lately(PACKED_REFS);

    table_for_each(struct worktree, tree, &repo.worktrees) {
        read_host_loose(word_printf("%sHEAD", tree->prefix));
        nftw(word_printf("%s/%srefs", repo.directory, tree->prefix), visit_loose, 16, FTW_PHYS);
    }
    read_packed(HOST, HOST);
    read_packed(GUEST, GUEST);
    read_packed(BASE, known ? BASE : HOST);
    table_for_each(struct file, file, &repo.files)
        if (file->kind == GIT_FILE_REF && !file->advised)
            ref_named(file->path)->file = file;
    table_sort(&refs);
    return known;
}

/* Where the guest's value stands, so does its choice of file, which a live guest goes on to use. */
static const char *packed_value(const struct ref *ref)
{
    return !ref->merged || same(ref->merged, ref->packed[GUEST]) ? ref->merged : ref->packed[HOST];
}

static void write_loose(const struct ref *ref)
{
    bool is_guests = ref->file && same(ref->merged, ref->guest);
    bool is_packed = same(ref->merged, packed_value(ref));

    if (is_guests && !ref->file->present && is_packed)
        advise(ADVICE_PASS, ref->name);
    else if (!ref->merged && ref->host_loose)
        advise(ADVICE_REMOVE, ref->name);
    else if (ref->merged && (is_guests || !same(ref->merged, ref->host_loose ?: packed_value(ref))))
        advise_contents(ref->name,
                        (struct bytes){word_printf("%s\n", ref->merged), strlen(ref->merged) + 1});
    else if (ref->file)
        advise(ADVICE_DROP, ref->name);
}

void refs_write(void)
{
    struct bytes packed;
    FILE *out = allocated(open_memstream(&packed.data, &packed.len));
    bool differs = false;

    table_sort(&refs);
    (void)fputs("# pack-refs with: sorted \n", out);
    table_for_each(struct ref, ref, &refs) {
        write_loose(ref);
        differs = differs || !same(packed_value(ref), ref->packed[HOST]);
        if (packed_value(ref))
            (void)fprintf(out, "%s %s\n", packed_value(ref), ref->name);
    }
    if (fclose(out))
        refuse("out of memory");
    if (differs)
        advise_bytes(ADVICE_WRITE, PACKED_REFS, 0, packed.data, packed.len);
    else if (changed("", PACKED_REFS))
        advise(ADVICE_DROP, PACKED_REFS);
}
