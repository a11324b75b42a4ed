/* su, as util-linux's behaves for root. It becomes the shell, and does not stay. */
#include <err.h>
#include <errno.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cmd/sudo/account.h"

#define USAGE                                                                                      \
    "usage: su [-flmp] [-c COMMAND] [-g GROUP] [-s SHELL] [-w NAMES] [-] [USER [ARG...]]\n"
#define USER_PATH "/usr/local/bin:/usr/bin:/bin:/usr/local/games:/usr/games"

static struct {
    char *command, *shell;
    const char *group;
    const char *kept; /* the variables that outlast a login */
    bool login, keeps_all, fast;
} asked = {.kept = "TERM"};

static const struct option long_options[] = {
    {"command", required_argument, NULL, 'c'},
    {"fast", no_argument, NULL, 'f'},
    {"group", required_argument, NULL, 'g'},
    {"help", no_argument, NULL, 'h'},
    {"login", no_argument, NULL, 'l'},
    {"preserve-environment", no_argument, NULL, 'p'},
    {"session-command", required_argument, NULL, 'c'},
    {"shell", required_argument, NULL, 's'},
    {"whitelist-environment", required_argument, NULL, 'w'},
    {0},
};

static void take_option(int option)
{
    asked.command = option == 'c' ? optarg : asked.command;
    asked.shell = option == 's' ? optarg : asked.shell;
    asked.group = option == 'g' ? optarg : asked.group;
    asked.login |= option == 'l';
    asked.keeps_all |= option == 'm' || option == 'p';
    asked.fast |= option == 'f';
    if (option == 'w')
        asked.kept = format("%s,%s", asked.kept, optarg);
    if (option == 'h' || option == '?') {
        fputs(USAGE, option == 'h' ? stdout : stderr);
        exit(option == '?');
    }
}

static bool is_kept(const char *variable)
{
    return variable_is_among(variable, asked.kept);
}

static void build_environment(const struct passwd *target)
{
    if (asked.login) {
        filter_variables(is_kept);
        set_variable("PATH", target->pw_uid ? USER_PATH : ROOT_PATH);
    }
    if (asked.login || !asked.keeps_all)
        set_account_variables(target);
}

int su_main(int argc, char **argv)
{
    for (int option; (option = getopt_long(argc, argv, "c:fg:hlmps:w:", long_options, NULL)) != -1;)
        take_option(option);

    char **rest = argv + optind;

    if (*rest && strcmp(*rest, "-") == 0) {
        asked.login = true;
        rest++;
    }

    struct passwd target = account_named(*rest ? *rest++ : "root");
    char *inherited_shell = asked.keeps_all && !asked.login ? getenv("SHELL") : NULL;
    char **command = calloc(argc + 4, sizeof *command), **end = command;

    if (!command)
        err(1, "cannot allocate memory");
    target.pw_shell = asked.shell ?: inherited_shell ?: target.pw_shell;
    build_environment(&target);
    account_become(&target, asked.group ? group_named(asked.group) : target.pw_gid);
    *end++ = asked.login ? begin_login(&target, target.pw_shell) : basename(target.pw_shell);
    if (asked.fast)
        *end++ = "-f";
    if (asked.command) {
        *end++ = "-c";
        *end++ = asked.command;
    }
    while (*rest)
        *end++ = *rest++;
    execv(target.pw_shell, command);
    err(errno == ENOENT ? 127 : 126, "failed to execute %s", target.pw_shell);
}
