/* The repository's `config` and `info/exclude`: which of a guest's changes to them are harmless. */
#include <fnmatch.h>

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

static const struct row *settings;

static bool matches(const char *text, const char *const *patterns, size_t count)
{
    while (count--)
        if (fnmatch(patterns[count], text, FNM_EXTMATCH) == 0)
            return true;
    return false;
}

void settings_read(void)
{
    settings = config_entries(path_on(host_has("config") ? HOST : GUEST, "config"));
    for (const struct row *at = settings; at && at->key; at++)
        if (after(at->key, "extensions.") &&
            !matches(word_printf("%s=%s", at->key, (char *)at->value), understood,
                     ARRAY_SIZE(understood)))
            repo.is_opaque = true;
}

const char *setting(const char *name)
{
    const char *value = NULL;

    for (const struct row *at = settings; at && at->key; at++)
        value = same(at->key, name) ? at->value : value;
    return value;
}

static bool is_harmless(const char *name, const char *value)
{
    const char *text = word_printf("%s=%s", name, value);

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

static const struct row *next_weighty(const struct row *at)
{
    while (at->key && is_harmless(at->key, at->value))
        at++;
    return at;
}

/* Have both sides the same entries that are not harmless, in the same order? */
static bool weighty_entries_agree(void)
{
    const struct row *host = config_entries(path_on(HOST, "config"));
    const struct row *guest = config_entries(path_on(GUEST, "config"));

    for (; host && guest; host++, guest++) {
        host = next_weighty(host);
        guest = next_weighty(guest);
        if (!host->key || !same(host->key, guest->key) || !same(host->value, guest->value))
            return !host->key && !guest->key;
    }
    return false;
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

/* As `git init` makes it. */
static bool is_all_comments(const char *path)
{
    struct bytes guest = read_side(GUEST, path);
    bool all = guest.data && strlen(guest.data) == guest.len;

    for (const char *line; (line = strsep(&guest.data, "\n"));)
        all = all && (!*line || *line == '#');
    return all;
}

void settings_judge(const struct file *file)
{
    bool is_config = file->kind == GIT_FILE_CONFIG, is_new = !host_has(file->path);

    if (file->released || (is_config ? !has_subtle_lines() && weighty_entries_agree()
                                     : is_new && is_all_comments(file->path)))
        pass_if_alone(file, is_new);
    else
        advise_text(ADVICE_HOLD_ALONE, file->path,
                    is_config ? "" : "it would hide files from git status");
}
