/* The repository's `config` and `info/exclude`: which of a guest's changes to them are harmless. */
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>

#include "helpers/git/repository/repository.h"

/* Patterns of NAME=VALUE. git writes these as branches come and go. */
static const char *const harmless[] = {"branch.*.merge=refs/*", "branch.*.remote=+([!:/])",
                                       "branch.*.rebase=@(true|false)"};

/* And these when it makes a repository, in which the user has as yet set nothing. */
static const char *const harmless_at_first[] = {
    "core.repositoryformatversion=[01]",
    "core.filemode=true",
    "core.@(bare|logallrefupdates|symlinks)=*",
    "@(remote|submodule).*.url=!(*::*|-*)",
    "remote.*.fetch=?(+)refs/*:refs/@(remotes|tags)/*",
    "remote.*.@(tagopt=--?(no-)tags|promisor=true|partialclonefilter=*)",
    "submodule?(.*).active=*",
    "user.@(name|email)=*",
    "@(init.defaultbranch|commit.gpgsign|gc.auto)=*",
};

/* Extensions that change nothing in how objects, refs and the index are stored. */
static const char *const understood[] = {
    "extensions.@(noop|noop-v1|preciousobjects|partialclone|worktreeconfig|relativeworktrees)=*",
    "extensions.objectformat=sha1",
    "extensions.refstorage=files",
};

static struct table settings;

static bool matches(const char *text, const char *const *patterns, size_t count)
{
    while (count--)
        if (fnmatch(patterns[count], text, FNM_EXTMATCH) == 0)
            return true;
    return false;
}

/* Visits the file's own entries, and not those that it includes. False if it cannot be read. */
static bool each_entry(enum side side, void (*visit)(const char *name, const char *value, FILE *),
                       FILE *out)
{
    git_config *config;
    git_config_iterator *entries;
    git_config_entry *entry;

    if (git_config_open_ondisk(&config, path_on(side, "config")) ||
        git_config_iterator_new(&entries, config))
        return false;
    while (git_config_next(&entry, entries) == 0)
        if (!entry->include_depth)
            visit(entry->name, entry->value ?: "true", out);
    return true;
}

static void remember(const char *name, const char *value, FILE *unused)
{
    const char **place = table_find(&settings, name);

    if (!place)
        table_add(&settings, format("%s", name), place = allocated(malloc(sizeof *place)));
    *place = format("%s", value);
    if (after(name, "extensions.") &&
        !matches(format("%s=%s", name, value), understood, ARRAY_SIZE(understood)))
        repo.is_opaque = true;
}

void settings_read(void)
{
    each_entry(host_has("config") ? HOST : GUEST, remember, NULL);
}

const char *setting(const char *name)
{
    const char **place = table_find(&settings, name);

    return place ? *place : NULL;
}

static bool is_harmless(const char *name, const char *value)
{
    const char *text = format("%s=%s", name, value);

    if (strlen(text) > 1024) /* the patterns backtrack */
        return false;
    if (matches(text, harmless, ARRAY_SIZE(harmless)))
        return true;
    if (!repo.is_fresh || host_has("config"))
        return false;
    if (same(name, "core.worktree"))
        return strstr(repo.directory, "/modules/") && is_shared(path_from(repo.directory, value));
    return matches(text, harmless_at_first, ARRAY_SIZE(harmless_at_first));
}

static void list_if_weighty(const char *name, const char *value, FILE *out)
{
    if (!is_harmless(name, value))
        (void)fprintf(out, "%zu %zu %s=%s\n", strlen(name), strlen(value), name, value);
}

/* The entries that are not harmless, in order; or NULL. */
static const char *weighty_entries(enum side side)
{
    char *list;
    size_t len;
    FILE *out = allocated(open_memstream(&list, &len));
    bool readable = each_entry(side, list_if_weighty, out);

    return fclose(out) == 0 && readable ? list : NULL;
}

/* Is it more than `git config` writes? git might then read it in another way than libgit2. */
static bool is_subtle(const char *line)
{
    const char *bracket = strchr(line, ']');

    for (const char *at = line; *at; at++)
        if (strchr("\\#;", *at) || ((uint8_t)*at < ' ' && *at != '\t'))
            return true;
    return line[strspn(line, " \t")] == '[' ? !bracket || bracket[1] : !!strchr(line, '"');
}

static bool has_subtle_lines(void)
{
    struct bytes guest = read_side(GUEST, "config");
    char *host = read_side(HOST, "config").data;
    struct table known = {0};

    if (!guest.data || strlen(guest.data) != guest.len)
        return true;
    for (const char *line; (line = strsep(&host, "\n"));)
        table_add(&known, line, line);
    for (const char *line; (line = strsep(&guest.data, "\n"));)
        if (!table_find(&known, line) && is_subtle(line))
            return true;
    return false;
}

static void pass_or_hold(const struct file *file, bool is_safe, const char *why)
{
    bool untouched = file->base == BASE_HOST || !host_has(file->path);

    if (!is_safe && !file->released)
        advise_text(ADVICE_HOLD_ALONE, file->path, why);
    else if (untouched ||
             same(read_side(HOST, file->path).data, read_side(GUEST, file->path).data) ||
             !conflict(file->path, "it has changed on the host too"))
        advise(ADVICE_PASS, file->path);
}

void config_judge(const struct file *file)
{
    const char *guest = has_subtle_lines() ? NULL : weighty_entries(GUEST);

    pass_or_hold(file, guest && same(guest, weighty_entries(HOST)), "");
}

/* `git init` makes one that is all comments. */
void exclude_judge(const struct file *file)
{
    struct bytes guest = read_side(GUEST, file->path);
    bool is_empty = guest.data && !host_has(file->path) && strlen(guest.data) == guest.len;

    for (const char *line; (line = strsep(&guest.data, "\n"));)
        is_empty = is_empty && (!*line || *line == '#');
    pass_or_hold(file, is_empty, "it would hide files from git status");
}
