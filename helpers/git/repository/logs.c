/*
 * Reflogs. The host's only grow: they get the lines that the guest has added, and lose none that it
 * has expired. The stash's is the list of stashes, and so is the guest's to edit.
 */
#include "abi/secrets/git_tokens.h"
#include "helpers/git/repository/repository.h"

#define STASH "refs/stash"

static const char *log_path(const char *ref)
{
    const char *name = after(ref, "worktrees/");
    int own = name ? (int)(strchr(name, '/') + 1 - ref) : 0;

    return word_printf("%.*slogs/%s", own, ref, ref + own);
}

/* A line counts up to its first URL, which the guest may have been shown without a token. */
static const char *line_key(const char *line)
{
    size_t len = strcspn(line, "\n");
    const char *url = memmem(line, len, "://", 3);

    return word_printf("%.*s", (int)(url ? (size_t)(url - line) : len), line);
}

static void add_lines(struct table *lines, char *text)
{
    for (const char *line; (line = strsep(&text, "\n"));)
        if (*line)
            table_add(lines, line_key(line), line);
}

/* As a guest sees a log, unless it is shown. NULL if the host has none. */
static char *without_tokens(const char *path)
{
    struct bytes log = read_side(HOST, path);

    if (log.data)
        git_tokens_remove(log.data, log.len, false);
    return log.data;
}

/* What follows the last line that the host has, or had. */
static char *added_text(const struct file *file)
{
    char *guest = read_side(GUEST, file->path).data, *host = read_side(HOST, file->path).data;
    struct table known = {0};

    if (!guest || file->appended)
        return guest;
    if (host && *host && after(guest, host))
        return guest + strlen(host);
    add_lines(&known, host);
    add_lines(&known, without_tokens(file->path));
    add_lines(&known, read_side(BASE, file->path).data);

    char *added = guest;

    for (char *line = guest, *end; (end = strchr(line, '\n')); line = end + 1)
        if (table_find(&known, line_key(line)))
            added = end + 1;
    return added;
}

/* A line starts with the old value and the new. */
static const char *value_in(const char *line, bool is_new)
{
    size_t len = strcspn(line, " \n");
    const char *value = is_new && line[len] ? line + len + 1 : line;

    return strspn(value, "0") >= len ? NULL : word_printf("%.*s", (int)len, value);
}

static const char *last_value(const char *text)
{
    const char *end = *text ? memrchr(text, '\n', strlen(text) - 1) : NULL;

    return value_in(end ? end + 1 : text, true);
}

struct moves log_moves(const char *path, const char *hosts_value)
{
    const struct file *file = changed("", log_path(path));
    const char *added = file ? added_text(file) : NULL;

    if (!added || !*added)
        return (struct moves){0};

    /* If it starts at a commit of its own, the guest has expired the lines before. */
    const char *from = value_in(added, false);

    if (from && !host_has_object(from) && descends_from(from, hosts_value))
        from = hosts_value;
    return (struct moves){true, from, last_value(added)};
}

const char *log_last_on_host(const char *path)
{
    return last_value(read_side(HOST, log_path(path)).data ?: "");
}

static bool is_there(const char *value)
{
    git_oid id;

    return !value || repo.is_opaque || (git_oid_fromstr(&id, value) == 0 && object_exists(&id));
}

static void append_added(const struct file *file)
{
    struct bytes host = read_side(HOST, file->path), merged;
    FILE *out = allocated(open_memstream(&merged.data, &merged.len));
    char *rest = added_text(file);

    (void)fwrite(host.data ?: "", 1, host.len, out);
    for (const char *line; (line = strsep(&rest, "\n"));)
        if (*line && is_there(value_in(line, false)) && is_there(value_in(line, true)))
            (void)fprintf(out, "%s\n", line);
    if (fclose(out))
        refuse("out of memory");
    if (host.data && merged.len == host.len)
        advise(ADVICE_DROP, file->path);
    else
        advise_contents(file->path, merged);
}

static void merge_stashes(const struct file *file)
{
    char *rest = read_side(GUEST, file->path).data, *host = read_side(HOST, file->path).data;
    const char *base = file->base == BASE_UNKNOWN ? NULL : read_side(BASE, file->path).data ?: "";

    if (!file->appended && (same(rest ?: "", host ?: "") || same(rest ?: "", base)))
        return advise(ADVICE_DROP, file->path);
    if (!file->appended && !same(base, host ?: "") && !(host && after(rest, host)) &&
        !(host && after(rest, without_tokens(file->path))) &&
        conflict(file->path, "the host has changed the stashes too"))
        return;
    for (const char *line; (line = strsep(&host, "\n"));)
        history_note_known(value_in(line, true));
    for (const char *line; (line = strsep(&rest, "\n"));) {
        history_note_new(file->path, value_in(line, true));
        history_keep(ADVICE_RESCUE, STASH, value_in(line, true));
    }
    advise(ADVICE_PASS, file->path);
}

void log_merge(const struct file *file, const char *ref, bool ref_exists)
{
    if (same(ref, STASH) && ref_exists)
        merge_stashes(file);
    else if (!ref_exists || !file->present)
        advise(ref_exists || file->present ? ADVICE_DROP : ADVICE_PASS, file->path);
    else if (file->appended)
        advise(ADVICE_PASS, file->path);
    else
        append_added(file);
}
