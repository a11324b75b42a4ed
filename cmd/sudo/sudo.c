/* sudo, as Debian's behaves for a user with NOPASSWD: ALL. It becomes the command, and does not
 * stay. */
#include <ctype.h>
#include <err.h>
#include <errno.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cmd/sudo/account.h"

#define USAGE                                                                                      \
    "usage: sudo [-EHbn] [-D DIRECTORY] [-g GROUP] [-u USER] [NAME=VALUE...] [-i | -s] "           \
    "[COMMAND [ARG...]]\n       sudo -K | -k | -l | -v\n"

static struct {
    const char *user, *group, *directory;
    const char *kept; /* the variables, as variable_is_among takes them */
    bool keeps_all, sets_home, login, shell, background, lists;
    bool needs_no_command;
    char **settings; /* NAME=VALUE */
    size_t setting_count;
} asked = {.kept = "TERM,COLORTERM,COLORS,LS_COLORS,DISPLAY,XAUTHORITY,HOSTNAME,PS1,PS2,TZ,LANG,"
                   "LANGUAGE,LC_*,DPKG_COLORS"};

static const struct option long_options[] = {
    {"askpass", no_argument, NULL, 'A'},
    {"background", no_argument, NULL, 'b'},
    {"bell", no_argument, NULL, 'B'},
    {"chdir", required_argument, NULL, 'D'},
    {"group", required_argument, NULL, 'g'},
    {"help", no_argument, NULL, 'h'},
    {"list", no_argument, NULL, 'l'},
    {"login", no_argument, NULL, 'i'},
    {"no-update", no_argument, NULL, 'N'},
    {"non-interactive", no_argument, NULL, 'n'},
    {"preserve-env", optional_argument, NULL, 'E'},
    {"prompt", required_argument, NULL, 'p'},
    {"remove-timestamp", no_argument, NULL, 'K'},
    {"reset-timestamp", no_argument, NULL, 'k'},
    {"set-home", no_argument, NULL, 'H'},
    {"shell", no_argument, NULL, 's'},
    {"stdin", no_argument, NULL, 'S'},
    {"user", required_argument, NULL, 'u'},
    {"validate", no_argument, NULL, 'v'},
    {"version", no_argument, NULL, 'V'},
    {0},
};

static _Noreturn void usage(int status)
{
    fputs(USAGE, status ? stderr : stdout);
    exit(status);
}

/* The options that are about passwords have nothing to do. */
static void take_option(int option)
{
    asked.user = option == 'u' ? optarg : asked.user;
    asked.group = option == 'g' ? optarg : asked.group;
    asked.directory = option == 'D' ? optarg : asked.directory;
    asked.keeps_all |= option == 'E' && !optarg;
    asked.sets_home |= option == 'H';
    asked.login |= option == 'i';
    asked.shell |= option == 's';
    asked.background |= option == 'b';
    asked.lists |= option == 'l';
    asked.needs_no_command |= strchr("kKv", option) != NULL;
    if (option == 'E' && optarg)
        asked.kept = format("%s,%s", asked.kept, optarg);
    if (option == 'V')
        exit(puts("Sudo for cordon " CORDON_VERSION) < 0);
    if (option == 'h' || option == '?')
        usage(option == '?');
}

static bool is_setting(const char *word)
{
    return word[0] != '/' && word[0] != '=' && strchr(word, '=');
}

/* Returns the command, which may be empty. Settings and options may come in any order. */
static char **parse(int argc, char **argv)
{
    if (!(asked.settings = calloc(argc, sizeof *asked.settings)))
        err(1, "cannot allocate memory");
    for (;;) {
        int option = getopt_long(argc, argv, "+AbBD:Eg:HhiKklNnp:Ssu:Vv", long_options, NULL);

        if (option != -1)
            take_option(option);
        else if (optind < argc && strcmp(argv[optind - 1], "--") != 0 && is_setting(argv[optind]))
            asked.settings[asked.setting_count++] = argv[optind++];
        else
            return argv + optind;
    }
}

/* For a shell, each byte but a letter, a digit, _, - and $ is escaped. */
static char *join(char *const *words, bool for_shell)
{
    char *line = NULL;
    size_t len;
    FILE *out = open_memstream(&line, &len);

    for (char *const *word = words; out && *word; word++) {
        if (word > words)
            fputc(' ', out);
        for (const char *at = *word; *at; at++) {
            if (for_shell && !isalnum((uint8_t)*at) && !strchr("_-$", *at))
                fputc('\\', out);
            fputc(*at, out);
        }
    }
    if (!out || fclose(out))
        err(1, "cannot allocate memory");
    return line;
}

static bool is_kept(const char *variable)
{
    return variable_is_among(variable, asked.kept);
}

static void build_environment(const struct passwd *invoker, const struct passwd *target,
                              char *const *command)
{
    const char *home = getenv("HOME"), *path = getenv("PATH");
    bool keeps_home = (asked.keeps_all || is_kept("HOME")) && !asked.sets_home && !asked.login;

    if (!asked.keeps_all)
        filter_variables(is_kept);
    set_account_variables(target);
    if (home && keeps_home)
        set_variable("HOME", home);
    if (!path || !is_kept("PATH"))
        set_variable("PATH", ROOT_PATH);
    set_variable("SUDO_USER", invoker->pw_name);
    set_variable("SUDO_UID", format("%u", invoker->pw_uid));
    set_variable("SUDO_GID", format("%u", getgid()));
    set_variable("SUDO_COMMAND", format("%.4096s", join(command, false)));
    for (size_t i = 0; i < asked.setting_count; i++)
        if (putenv(asked.settings[i]))
            err(1, "cannot allocate memory");
}

static int list(char *const *command)
{
    return puts(*command ? join(command, false) : "    (ALL : ALL) NOPASSWD: ALL") < 0;
}

static void go_to_background(void)
{
    pid_t child = fork();

    if (child < 0)
        err(1, "cannot fork");
    if (child)
        exit(0);
    setpgid(0, 0);
}

int sudo_main(int argc, char **argv)
{
    char **command = parse(argc, argv);

    if (asked.lists)
        return list(command);
    if (!*command && !asked.login && !asked.shell && asked.needs_no_command)
        return 0;
    if ((!*command && !asked.login && !asked.shell) || (asked.login && asked.shell))
        usage(1);

    struct passwd invoker = account_numbered(getuid());
    struct passwd target =
        asked.group && !asked.user ? invoker : account_named(asked.user ?: "root");
    char *shell = asked.login ? target.pw_shell : getenv("SHELL") ?: invoker.pw_shell;
    char *through_shell[] = {shell, *command ? "-c" : NULL, join(command, true), NULL};

    command = asked.login || asked.shell ? through_shell : command;
    const char *program = *command;

    build_environment(&invoker, &target, command);
    account_become(&target, asked.group ? group_named(asked.group) : target.pw_gid);
    umask(umask(0) | 022);
    closefrom(STDERR_FILENO + 1);
    if (asked.login)
        *command = begin_login(&target, shell);
    if (asked.directory && chdir(asked.directory))
        err(1, "unable to change directory to %s", asked.directory);
    if (asked.background)
        go_to_background();
    execvp(program, command);
    if (errno == ENOENT)
        errx(1, "%s: command not found", program);
    err(1, "unable to execute %s", program);
}
