/* cordon agent: `run`, with what a coding agent needs on a developer's machine. */
#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/host/descriptor.h"
#include "base/host/helper.h"
#include "base/host/message.h"
#include "base/host/resolve.h"
#include "base/host/status.h"
#include "cmd/commands.h"
#include "cmd/cordon/manual.h"
#include "cmd/homes/store.h"
#include "cmd/options/options.h"
#include "cmd/plan/plan.h"

static const char *shipped_preset(const char *name)
{
    AUTO_CLOSE int fd = helper_open(word_printf("agents/%s.json", name));

    return fd < 0 ? NULL : realpath(word_printf("/proc/self/fd/%d", fd), NULL);
}

static const char *users_preset(const char *name)
{
    const char *config = getenv("XDG_CONFIG_HOME") ?: "", *home = getenv("HOME") ?: "";
    const char *directory = config[0] == '/' ? config : word_printf("%s/.config", home);
    const char *path = word_printf("%s/cordon/agents/%s.json", directory, name);

    return path[0] == '/' && access(path, F_OK) == 0 ? path : NULL;
}

/* The caller's words, after a --policy for each preset. */
static char **with_presets(const char *name, char **words)
{
    const char *const presets[] = {shipped_preset(name), users_preset(name)};
    struct words all = {0};

    for (size_t i = 0; i < ARRAY_SIZE(presets); i++)
        if (presets[i])
            words_add(&all, word_printf("--policy=%s", presets[i]));
    do
        words_add(&all, *words);
    while (*words++);
    return (char **)all.items;
}

/* A preset names each key that its agent takes, and someone who logs in has none of them. */
static void drop_absent_secrets(struct words *secrets, size_t typed)
{
    size_t kept = 0;

    for (size_t i = 0; i < secrets->count; i++) {
        const char *secret = secrets->items[i];
        const char *value = getenv(word_printf("%.*s", (int)strcspn(secret, "@"), secret));

        if (i + typed >= secrets->count || (value && *value))
            secrets->items[kept++] = secret;
    }
    secrets->count = kept;
}

/* Someone who forgot to `cd` would be sharing all that they have. */
static int check_project(void)
{
    const char *here = getcwd(NULL, 0), *home = realpath(getenv("HOME") ?: "", NULL);

    if (!here)
        return complain_errno(-errno, "cannot find the current directory");
    if (!here[1] || (home && path_is_within(home, here)))
        return complain(-EINVAL,
                        "the agent would see all of %s; change to a project first, or give "
                        "--workspace",
                        here);
    return 0;
}

/* A program may be called what a home may not, as g++ is. */
static const char *home_for(const char *name)
{
    char *home = word_printf("%.*s", HOME_NAME_MAX, name);

    for (char *at = home; *at; at++)
        if (!isalnum((unsigned char)*at) && (at == home || !strchr(".-", *at)))
            *at = at == home ? '0' : '_';
    return home;
}

static int choose_options(struct options *options, const struct options *typed, char **words)
{
    static const char here[] = ".";
    const char *name = basename(typed->command[0]);

    *options = (struct options){
        .workspace = here, .host_tools = true, .home = home_for(name), .review = true};

    int error = options_parse(options, with_presets(name, words));

    if (error)
        return error;
    drop_absent_secrets(&options->secrets, typed->secrets.count);
    options->host_tools &= typed->host_tools || !(options->image || options->rootfs);
    options->review &=
        typed->review || (options->workspace && !options->workspace_through && !options->commit);
    if (options->workspace && !typed->workspace && strcmp(options->workspace, here) == 0)
        return check_project();
    return 0;
}

int command_agent(char **words)
{
    static struct options options, typed;

    if (options_parse_flags(&typed, words))
        return STATUS_FAILED;
    if (typed.help) {
        manual_print_agent_help();
        return 0;
    }
    if (!typed.command[0])
        return complain(STATUS_FAILED, "agent needs a program, such as claude, codex, gemini or "
                                       "opencode; see cordon agent --help");
    if (choose_options(&options, &typed, words) || options_check_for_run(&options))
        return STATUS_FAILED;
    plan_and_run(&options);
}
