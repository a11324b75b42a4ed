/* Puts what a running guest has staged on top of the host's newer index (abi/warden/hidden.h). */
#include "helpers/git/repository/repository.h"

/* Does to the host's index what the guest did to each path that `side` has. False on a conflict. */
static bool replay(git_index *const sides[], enum side side, git_index *merged, size_t *count)
{
    for (size_t i = 0; i < git_index_entrycount(sides[side]); i++) {
        const git_index_entry *entry = git_index_get_byindex(sides[side], i);
        const char *path = entry->path;

        if (agree(sides, GUEST, BASE, path) || agree(sides, GUEST, HOST, path))
            continue;
        if (!agree(sides, HOST, BASE, path) ||
            (side == BASE ? git_index_remove(merged, path, git_index_entry_stage(entry))
                          : git_index_add(merged, entry)))
            return false;
        *count += side == BASE ? -1 : 1;
    }
    return true;
}

static struct bytes format_whole(git_index *index)
{
    size_t count = git_index_entrycount(index);
    git_index_entry *entries = allocated(calloc(count + 1, sizeof *entries));

    for (size_t i = 0; i < count; i++)
        entries[i] = *git_index_get_byindex(index, i);

    struct bytes file = index_format(entries, count, git_index_version(index));

    free(entries);
    return file;
}

struct bytes index_update(struct bytes base, struct bytes host, struct bytes guest)
{
    git_index *sides[] = {
        [HOST] = index_parse(host), [GUEST] = index_parse(guest), [BASE] = index_parse(base)};
    git_index *merged = sides[HOST] && sides[GUEST] && sides[BASE] ? index_parse(host) : NULL;
    size_t count = merged ? git_index_entrycount(merged) : 0;
    struct bytes file = {0};

    /* libgit2 drops a file that is in a directory's way, or the reverse, so the count would fall.
     */
    if (merged && replay(sides, BASE, merged, &count) && replay(sides, GUEST, merged, &count) &&
        count == git_index_entrycount(merged))
        file = format_whole(merged);
    git_index_free(merged);
    for (enum side side = HOST; side <= BASE; side++)
        git_index_free(sides[side]);
    return file;
}
