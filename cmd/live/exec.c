/* cordon exec. */
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/host/message.h"
#include "base/host/status.h"
#include "base/host/words.h"
#include "cmd/commands.h"
#include "cmd/live/client.h"

static const char help[] =
    "usage: cordon exec [OPTIONS] SANDBOX PROGRAM [ARG...]\n\n"
    "Runs PROGRAM in a sandbox that `cordon start` has made.\n\n"
    "  -e, --env NAME[=VALUE]      set a variable, or pass the caller's\n"
    "  -u, --user UID[:GID]        the user inside, by number or name\n"
    "  -w, --workdir DIR           start in DIR\n"
    "  -t, --tty                   give a terminal even if the caller has none\n"
    "  -i, --interactive           accepted as in Docker; stdin is always passed\n"
    "  -d, --detach                give no streams, print the pid and return at once";

static const struct option flags[] = {
    {"env", required_argument, NULL, 'e'},     {"user", required_argument, NULL, 'u'},
    {"workdir", required_argument, NULL, 'w'}, {"tty", no_argument, NULL, 't'},
    {"interactive", no_argument, NULL, 'i'},   {"detach", no_argument, NULL, 'd'},
    {"help", no_argument, NULL, 'h'},          {0},
};

static void add_variable(struct text *request, const char *text)
{
    if (strchr(text, '='))
        fields_add(request, "env", text);
    else if (getenv(text))
        fields_add(request, "env", word_printf("%s=%s", text, getenv(text)));
}

static int run_detached(struct live_call *call)
{
    fields_add_number(&call->request, "detach", 1);
    int error = live_ask(call);
    if (error)
        return live_complain_of_exec(call, error);
    printf("%ld\n", fields_number(call->reply, "pid", 0));
    return 0;
}

int command_exec(char **words)
{
    AUTO_CALL struct live_call call = live_call_new(NULL, "exec");
    struct live_attachment how = {.terminal = isatty(STDIN_FILENO) && isatty(STDOUT_FILENO),
                                  .attends = true};
    const char *user = NULL, *workdir = NULL;
    char **argv = words - 1; /* getopt skips the command's name */
    bool detach = false;
    int argc = 0;

    while (argv[argc])
        argc++;
    for (int flag; (flag = getopt_long(argc, argv, "+:e:u:w:tidh", flags, NULL)) != -1;) {
        if (flag == 'h')
            return puts(help) < 0;
        if (flag == '?' || flag == ':')
            return complain(STATUS_FAILED, "%s %s; see cordon exec --help", argv[optind - 1],
                            flag == ':' ? "needs a value" : "is not an option of exec");
        if (flag == 'e')
            add_variable(&call.request, optarg);
        user = flag == 'u' ? optarg : user;
        workdir = flag == 'w' ? optarg : workdir;
        how.terminal |= flag == 't';
        detach |= flag == 'd';
    }

    char **command = argv + optind;
    call.sandbox = *command ? *command++ : NULL;
    command += *command && strcmp(*command, "--") == 0;
    if (!*command)
        return complain(STATUS_FAILED,
                        "exec needs a sandbox and a program; see cordon exec --help");
    while (*command)
        fields_add(&call.request, "arg", *command++);
    if (user)
        fields_add(&call.request, "user", user);
    if (workdir)
        fields_add(&call.request, "cwd", workdir);
    if (how.terminal && !memmem(call.request.data, call.request.len, "\0env=TERM=", 10))
        fields_add(&call.request, "env", word_printf("TERM=%s", getenv("TERM") ?: "xterm"));
    return detach ? run_detached(&call) : live_attach(&call, &how);
}
