/*
 * What git's configuration has it run or read, at any level and whatever an include's condition.
 * Only the host's files are read. Both ways go fields (base/fields.h): a `top` for each worktree or
 * bare repository; and back, by absolute paths,
 *
 *   path      git runs or obeys it, and all that is in it
 *   program   the same, unless it is a directory
 *   argument  the same, if it is a file that exists
 *   source    the answer depends on this file, which need not exist
 *   unread    this file could not be understood
 */
#include <fnmatch.h>
#include <limits.h>
#include <pwd.h>
#include <sys/stat.h>

#include "helpers/git/jobs.h"

#define CPU_SECONDS       60
#define INCLUDE_DEPTH_MAX 10
#define SHELL_MARKS       " \t\n'\"\\;&|<>()`!="

/* Names are in lower case. Known endings count in any section, since tools add their own. */
static const char commands[] =
    "@(core.@(fsmonitor|gitproxy|askpass)|filter.*.@(clean|smudge|process)|pager.*|"
    "diff.external|interactive.difffilter|*.@(textconv|driver|helper|program|browser|tunnel)|"
    "@(difftool|mergetool|browser|man|lfs.customtransfer).*.path|*.@(uploadpack|receivepack|vcs)|"
    "sendemail?(.*).smtpserver|instaweb.httpd|*@(editor|pager|command|cmd|hook))";
static const char paths[] = "@(core.@(hookspath|excludesfile|attributesfile)|init.templatedir|"
                            "gpg.ssh.@(allowedsigners|revocation)file)";

static const char *const command_variables[] = {
    "GIT_EDITOR",  "GIT_SEQUENCE_EDITOR", "GIT_PAGER",         "GIT_SSH", "GIT_SSH_COMMAND",
    "GIT_ASKPASS", "GIT_EXTERNAL_DIFF",   "GIT_PROXY_COMMAND", "EDITOR",  "VISUAL",
    "PAGER",       "SSH_ASKPASS",
};

/* A directory that git runs programs from. */
struct place {
    const char *top; /* NULL outside any repository */
    int depth;       /* of includes */
};

static void say(const char *key, const char *path)
{
    static struct table said;
    const char *field = path ? word_printf("%s=%s", key, path) : NULL;

    if (field && table_add(&said, field, field))
        (void)fwrite(field, strlen(field) + 1, 1, stdout);
}

static const char *home_of(const char *name, size_t len)
{
    const struct passwd *user = len ? getpwnam(word_printf("%.*s", (int)len, name)) : NULL;

    return user ? user->pw_dir : getenv("HOME") ?: "";
}

/* NULL if it is relative, and there is no `directory`. */
static const char *whole(const char *directory, const char *path)
{
    size_t len = strcspn(path, "/");

    if (*path == '~')
        return word_printf("%s%s", home_of(path + 1, len - 1), path + len);
    if (*path == '/')
        return path;
    return directory ? word_printf("%s/%s", directory, path) : NULL;
}

static void note_command_name(const char *top, const char *name)
{
    char *rest = word_printf("%s", getenv("PATH") ?: "");

    for (const char *directory; (directory = strsep(&rest, ":"));)
        say("argument", whole(top, word_printf("%s/%s", *directory ? directory : ".", name)));
}

/* What a variable or a command puts before a path is most often the home or the worktree's top. */
static void note_word(const char *top, const char *word)
{
    const char *slash = strchr(word, '/');

    if (!slash) {
        say(strchr(word, '.') ? "program" : "argument", whole(top, word));
        note_command_name(top, word);
        return;
    }
    if (*word == '$') {
        const char *name = word + 1 + (word[1] == '{');
        const char *value = getenv(word_printf("%.*s", (int)strcspn(name, "}/"), name));

        say("program", value ? whole(top, word_printf("%s%s", value, slash)) : NULL);
        if (after(name, "GIT_DIR"))
            say("program", whole(top, word_printf(".git%s", slash)));
    } else {
        say("program", whole(top, word));
    }
    if (*word == '$' || *word == '/')
        say("program", whole(top, word_printf(".%s", slash)));
}

/* The shell is not asked what it would run: any word may be a program, or a script for one. */
static void note_command(const char *top, const char *command)
{
    char *rest = word_printf("%s", command), *quoted = word_printf("%s", command);
    const char *last = "", *entered = NULL;

    say("argument", whole(top, command));
    for (const char *part; (part = strsep(&quoted, "'\""));)
        say("argument", whole(top, part));
    for (const char *word; (word = strsep(&rest, SHELL_MARKS));) {
        if (!*word || *word == '-')
            continue;
        note_word(top, word);
        if (entered)
            note_word(entered, word);
        if (strcmp(last, "cd") == 0)
            entered = whole(entered ?: top, word);
        last = word;
    }
}

static void read_config(struct place place, const char *path);

static void note_setting(struct place place, const char *directory, /* NOLINT(misc-no-recursion) */
                         const char *name, const char *value)
{
    if (!value || !*value)
        return;
    if (fnmatch("@(include|includeif.*).path", name, FNM_EXTMATCH | FNM_CASEFOLD) == 0) {
        say("program", whole(directory, value));
        read_config((struct place){place.top, place.depth + 1}, whole(directory, value));
    } else if (fnmatch(paths, name, FNM_EXTMATCH | FNM_CASEFOLD) == 0) {
        say("path", whole(place.top, value));
    } else if (*value == '!' || (!after(name, "alias.") && !after(name, "color.") &&
                                 fnmatch(commands, name, FNM_EXTMATCH | FNM_CASEFOLD) == 0)) {
        note_command(place.top, value);
    }
}

static void read_config(struct place place, const char *path) /* NOLINT(misc-no-recursion) */
{
    static struct table done;
    struct stat st;

    say("source", path);
    if (!path || place.depth > INCLUDE_DEPTH_MAX || stat(path, &st) || !S_ISREG(st.st_mode) ||
        !table_add(&done, word_printf("%s\n%s", place.top ?: "", path), path))
        return;

    const char *directory = word_printf("%.*s", (int)(strrchr(path, '/') - path), path);
    const struct row *entry = config_entries(path);

    say("unread", entry ? NULL : path);
    for (; entry && entry->key; entry++)
        note_setting(place, directory, entry->key, entry->value);
}

/* `git -c` passes settings on as 'NAME'='VALUE' or 'NAME=VALUE'. */
static void read_parameters(struct place place)
{
    char *rest = word_printf("%s", getenv("GIT_CONFIG_PARAMETERS") ?: "");

    while (strsep(&rest, "'") && rest) {
        char *value = strsep(&rest, "'");
        const char *name = strsep(&value, "=");

        if (!value && after(rest, "='")) {
            rest += 2;
            value = strsep(&rest, "'");
        }
        note_setting(place, NULL, name, value);
    }
}

static void read_users_settings(const char *top)
{
    const char *xdg = getenv("XDG_CONFIG_HOME");
    const char *own = word_printf("%s/git", xdg && *xdg ? xdg : whole(NULL, "~/.config"));
    const char *const files[] = {"/etc/gitconfig",
                                 "/usr/local/etc/gitconfig",
                                 "~/.gitconfig",
                                 word_printf("%s/config", own),
                                 getenv("GIT_CONFIG_SYSTEM"),
                                 getenv("GIT_CONFIG_GLOBAL")};
    struct place place = {top, 0};
    const char *name;

    for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
        say("program", files[i] ? whole(top, files[i]) : NULL);
        read_config(place, files[i] ? whole(top, files[i]) : NULL);
    }
    say("path", whole(top, own));
    for (int i = 0; (name = getenv(word_printf("GIT_CONFIG_KEY_%d", i))); i++)
        note_setting(place, NULL, name, getenv(word_printf("GIT_CONFIG_VALUE_%d", i)));
    read_parameters(place);
    for (size_t i = 0; i < ARRAY_SIZE(command_variables); i++)
        note_command(top, getenv(command_variables[i]) ?: "");
    note_setting(place, NULL, "init.templatedir", getenv("GIT_TEMPLATE_DIR"));
    note_setting(place, NULL, "init.templatedir", getenv("GIT_EXEC_PATH"));
}

/* Where the file `name` in `directory` points, after `prefix`; or NULL. */
static const char *follow(const char *directory, const char *name, const char *prefix)
{
    const char *path = whole(directory, name);
    char line[PATH_MAX] = "";
    struct stat st;
    AUTO_STREAM FILE *in = stat(path, &st) == 0 && S_ISREG(st.st_mode) ? fopen(path, "re") : NULL;

    if (!in)
        return NULL;
    say("source", path);
    if (fgets(line, sizeof line, in))
        line[strcspn(line, "\r\n")] = '\0';
    return after(line, prefix) ? whole(directory, word_printf("%s", after(line, prefix))) : NULL;
}

static void read_repository(const char *top)
{
    static const char *const obeyed[] = {"config", "info/attributes", "info/exclude"};
    struct stat st;
    bool is_bare = stat(whole(top, ".git"), &st) && stat(whole(top, "objects"), &st) == 0;
    const char *own = is_bare ? top : follow(top, ".git", "gitdir: ") ?: whole(top, ".git");
    const char *common = follow(own, "commondir", "") ?: own;

    read_users_settings(top);
    read_config((struct place){top, 0}, whole(common, "config"));
    read_config((struct place){top, 0}, whole(own, "config.worktree"));
    for (size_t i = 0; i < ARRAY_SIZE(obeyed); i++)
        if (lstat(whole(common, obeyed[i]), &st) == 0 && S_ISLNK(st.st_mode))
            say("program", whole(common, obeyed[i]));
    say("source", whole(common, "hooks"));
    if (lstat(whole(common, "hooks"), &st) == 0)
        say("path", whole(common, "hooks"));
}

void job_programs(char **args)
{
    static const char *const anywhere[] = {"/", NULL};
    struct table tops = {0};
    char *field = NULL;
    size_t room;

    must_be_confined(confine_to_reading(anywhere, CPU_SECONDS));
    read_users_settings(NULL);
    while (getdelim(&field, &room, '\0', stdin) > 0) {
        const char *top = word_printf("%s", after(field, "top=") ?: "/");

        if (table_add(&tops, top, top))
            read_repository(top);
    }
}
