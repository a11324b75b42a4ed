#include "cmd/plan/process/environment.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "abi/warden/ssh.h"
#include "base/host/message.h"
#include "cmd/options/text_file.h"
#include "cmd/plan/view/images.h"

#define QUOTES        "\"'`"
#define VARIABLES_MAX 10000 /* in files; each is looked for among the others */

static char default_path[] = "PATH=" DEFAULT_PATH;

/* The index of the variable that `text` names, up to any '='; or the count. */
static size_t find(const struct words *env, const char *text)
{
    size_t len = strcspn(text, "="), i = 0;

    while (i < env->count && (strncmp(env->items[i], text, len) != 0 || env->items[i][len] != '='))
        i++;
    return i;
}

const char *environment_get(const struct words *env, const char *name)
{
    size_t i = find(env, name);
    return i < env->count ? env->items[i] + strlen(name) + 1 : NULL;
}

void environment_set(struct words *env, const char *text)
{
    if (!strchr(text, '=')) {
        const char *value = getenv(text);
        if (!value)
            return;
        text = word_printf("%s=%s", text, value);
    }
    size_t i = find(env, text);
    if (i < env->count)
        env->items[i] = text;
    else
        words_add(env, text);
}

/* What a shell, or a dotenv library, would read otherwise. */
static bool looks_quoted_or_commented(const char *value)
{
    return strspn(value + strspn(value, " \t"), QUOTES) || strstr(value, " #");
}

/* Does it open a quote that only a later line closes? Those lines would pass for variables. */
static bool spans_lines(const char *value, const char *later)
{
    const char *quote = value + strspn(value, " \t");

    if (!*quote || !strchr(QUOTES, *quote))
        return false;
    for (const char *at = quote + 1; *at; at++) {
        if (*at == *quote)
            return false;
        at += *at == '\\' && at[1] && *quote == '"';
    }
    return later && strchr(later, *quote);
}

/* Docker's format: a value is taken as it stands, quotes and all. */
static int read_file(struct words *env, const char *path)
{
    char *rest = NULL;
    bool warned = false;
    int error = text_file_read("--env-file", path, 1, &rest); /* half of what execve takes in all */
    if (error)
        return error;

    for (unsigned number = 1; rest; number++) {
        char *line = strsep(&rest, "\n");
        size_t len = strlen(line);

        while (len && strchr(" \t", line[len - 1]) && !strchr(line, '='))
            line[--len] = '\0';
        line += strspn(line, " \t");
        if (!*line || *line == '#')
            continue;

        size_t name_len = strcspn(line, "=");
        if (name_len == 0 || strcspn(line, " \t") < name_len)
            return complain(-EINVAL, "--env-file %s, line %u: '%.*s' is not a variable's name",
                            path, number, (int)name_len, line);
        if (env->count >= VARIABLES_MAX)
            return complain(-E2BIG, "--env-file %s: more than %d variables", path, VARIABLES_MAX);
        if (line[name_len] && spans_lines(line + name_len + 1, rest))
            return complain(-EINVAL,
                            "--env-file %s, line %u: a value cannot span lines, as in Docker; "
                            "export %.*s and give --env %.*s",
                            path, number, (int)name_len, line, (int)name_len, line);
        if (!warned && line[name_len] && (warned = looks_quoted_or_commented(line + name_len + 1)))
            notice("--env-file %s, line %u: quotes and # are part of a value, as in Docker", path,
                   number);
        environment_set(env, line);
    }
    return 0;
}

static struct words slice(struct words words, size_t from, size_t to)
{
    return (struct words){from < to ? words.items + from : NULL, to - from};
}

/* What one policy file asks for, or what the flags do. */
static int set_tier(struct words *env, struct words files, struct words given)
{
    for (size_t i = 0; i < files.count; i++) {
        int error = read_file(env, files.items[i]);
        if (error)
            return error;
    }
    for (size_t i = 0; i < given.count; i++) {
        if (given.items[i][0] == '=')
            return complain(-EINVAL, "--env needs a name before '%s'", given.items[i]);
        environment_set(env, given.items[i]);
    }
    return 0;
}

int environment_build(struct words *env, const struct options *options, const struct user *user,
                      const char *hostname)
{
    /* These say how to show text to the caller, and hold no secret. */
    static const char *const passed[] = {"TERM", "LANG", "LC_ALL"};

    environment_set(env, default_path);
    environment_set(env, word_printf("HOME=%s", user->home));
    environment_set(env, word_printf("HOSTNAME=%s", hostname));
    if (options->tty)
        environment_set(env, word_printf("TERM=xterm"));
    for (size_t i = 0; i < ARRAY_SIZE(passed); i++)
        environment_set(env, passed[i]);
    for (const char *variable = NULL; (variable = images_next_variable(variable));)
        environment_set(env, variable);
    if (options->ssh_agent)
        environment_set(env, word_printf("SSH_AUTH_SOCK=%s", SSH_AGENT_PATH));

    struct env_mark from = {0}, all = {options->env.count, options->env_files.count};
    int error = 0;

    for (size_t i = 0; !error && i <= options->policies.count; i++) {
        struct env_mark to = i < options->policies.count ? options->policy_env[i] : all;

        error = set_tier(env, slice(options->env_files, from.files, to.files),
                         slice(options->env, from.variables, to.variables));
        from = to;
    }
    return error;
}

bool environment_offer(struct words *env, struct words variables)
{
    bool path_is_ours = env->items[find(env, "PATH")] == default_path;

    for (size_t i = 0; i < variables.count; i++) {
        size_t at = find(env, variables.items[i]);

        if (at == env->count || env->items[at] == default_path)
            environment_set(env, variables.items[i]);
    }
    return path_is_ours;
}
