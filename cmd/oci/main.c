/* The cordon-oci command: an OCI runtime with runc's command line. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/host/message.h"
#include "cmd/oci/log.h"
#include "cmd/plan/plan.h"

#define GLOBAL "global"

static struct invocation given;

static const struct flag {
    const char *name;
    char letter;
    const char *commands;
    const char **text;
    bool *set;
    struct words *list;
} flags[] = {
    {"root", 0, GLOBAL, .text = &given.root},
    {"log", 0, GLOBAL, .text = &given.log},
    {"log-format", 0, GLOBAL, .text = &given.log_format},
    {"systemd-cgroup", 0, GLOBAL, .set = &given.systemd_cgroup},
    {"debug", 0, GLOBAL, .set = &given.unused},
    {"version", 'v', GLOBAL, .set = &given.version},
    {"help", 'h', NULL, .set = &given.help},
    {"bundle", 'b', "create run", .text = &given.bundle},
    {"pid-file", 0, "create run exec", .text = &given.pid_file},
    {"console-socket", 0, "create run exec", .text = &given.console_socket},
    {"preserve-fds", 0, "create run exec", .text = &given.preserve_fds},
    {"no-pivot", 0, "create run", .set = &given.unused},       /* nothing is pivoted */
    {"no-new-keyring", 0, "create run", .set = &given.unused}, /* and there are no keyrings */
    {"detach", 'd', "run exec", .set = &given.detach},
    {"process", 'p', "exec", .text = &given.process},
    {"tty", 't', "exec", .set = &given.tty},
    {"cwd", 0, "exec", .text = &given.cwd},
    {"user", 'u', "exec", .text = &given.user},
    {"env", 'e', "exec", .list = &given.env},
    {"all", 'a', "kill", .set = &given.all},
    {"force", 'f', "delete", .set = &given.force},
    {"format", 'f', "ps list", .text = &given.format},
    {"quiet", 'q', "list", .set = &given.quiet},
};

static const struct command {
    const char *name, *usage;
    int (*run)(const struct invocation *given);
    container_command *act;
    size_t more_words; /* that may follow the id */
} commands[] = {
    {"create", "[--bundle DIR] [--pid-file FILE] [--console-socket PATH] ID", .run = oci_create},
    {"start", "ID", .act = oci_start},
    {"run", "[--detach] [the options of create] ID", .run = oci_run},
    {"state", "ID", .act = oci_state},
    {"kill", "[--all] ID [SIGNAL]", .act = oci_kill, .more_words = 1},
    {"delete", "[--force] ID", .act = oci_delete},
    {"exec",
     "[--process FILE] [--detach] [--pid-file FILE] [--tty] [--console-socket PATH]\n"
     "           [--cwd DIR] [--env NAME=VALUE] [--user UID[:GID]] ID [PROGRAM [ARG...]]",
     .act = oci_exec, .more_words = SIZE_MAX},
    {"ps", "[--format table|json] ID", .act = oci_ps},
    {"pause", "ID", .act = oci_pause},
    {"resume", "ID", .act = oci_resume},
    {"list", "[--format table|json] [--quiet]", .run = oci_list},
    {"features", "", .run = oci_features},
};

static bool flag_is(const struct flag *flag, const char *command, const char *name, size_t len)
{
    if (flag->commands && !strstr(flag->commands, command))
        return false;
    return len == 1 ? *name == flag->letter : !strncmp(flag->name, name, len) && !flag->name[len];
}

/* As in Go, one dash does for two. Returns what follows the flags, or NULL having said why. */
static char **parse_flags(char **words, const char *command)
{
    while (*words && (*words)[0] == '-') {
        const char *word = *words++, *name = word + 1 + (word[1] == '-');
        size_t len = strcspn(name, "=");
        const struct flag *flag = flags;

        if (!*name)
            break;
        while (flag < flags + ARRAY_SIZE(flags) && !flag_is(flag, command, name, len))
            flag++;
        if (flag == flags + ARRAY_SIZE(flags))
            return complain(0, "unknown option %s; see cordon-oci --help", word), NULL;
        const char *value = name[len] ? name + len + 1 : flag->set ? "true" : *words++;
        if (!value || (flag->set && !word_among(value, "true", "false")))
            return complain(0, "--%s needs %s", flag->name, value ? "true or false" : "a value"),
                   NULL;

        if (flag->set)
            *flag->set = word_among(value, "true");
        else if (flag->list)
            words_add(flag->list, value);
        else
            *flag->text = value;
    }
    return words;
}

static int print_usage(FILE *out)
{
    fputs("usage: cordon-oci [--root DIR] [--log FILE] [--log-format text|json] COMMAND\n\n"
          "Runs OCI containers in cordon sandboxes, for podman, containerd and Kubernetes.\n\n",
          out);
    for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
        fprintf(out, "  %-9s%s\n", commands[i].name, commands[i].usage);
    return out == stdout ? 0 : OCI_FAILED;
}

static const char *default_root(void)
{
    const char *own = getenv("XDG_RUNTIME_DIR");

    return own && *own && !is_hosts_root() ? word_printf("%s/cordon-oci", own) : "/run/cordon-oci";
}

static int run(const struct command *command, char **words)
{
    bool takes_id = strstr(command->usage, "ID");
    struct record record;
    size_t count = 0;

    given.id = takes_id && *words ? *words++ : NULL;
    given.rest = words + (*words && strcmp(*words, "--") == 0);
    while (given.rest[count])
        count++;
    if ((takes_id && !given.id) || count > command->more_words)
        return complain(OCI_FAILED, "usage: cordon-oci %s %s", command->name, command->usage);
    if (given.preserve_fds && strcmp(given.preserve_fds, "0") != 0)
        return complain(OCI_FAILED, "cannot honour --preserve-fds: a sandbox gets only 0, 1 and 2");

    given.root = given.root ?: default_root();
    if (command->run)
        return command->run(&given);
    if (given.force && !record_exists(given.root, given.id))
        return 0;
    return record_open(&record, given.root, given.id) ? OCI_FAILED : command->act(&record, &given);
}

int main(int argc, char **argv)
{
    bool closed_stdio[3];

    close_range(STDERR_FILENO + 1, ~0U, 0); /* an engine may be waiting for the end of one */
    char **words = reserve_fds(closed_stdio) ? NULL : parse_flags(argv + 1, GLOBAL);
    if (!words || log_start(&given))
        return OCI_FAILED;
    if (given.version)
        return puts("cordon-oci version " CORDON_VERSION "\nspec: " OCI_VERSION) < 0;
    if (!*words)
        return print_usage(given.help ? stdout : stderr);

    for (const struct command *command = commands; command < commands + ARRAY_SIZE(commands);
         command++) {
        if (strcmp(*words, command->name) != 0)
            continue;
        if (!(words = parse_flags(words + 1, command->name)))
            return OCI_FAILED;
        return given.help ? print_usage(stdout) : run(command, words);
    }
    return complain(OCI_FAILED, "there is no command '%s'; see cordon-oci --help", *words);
}
