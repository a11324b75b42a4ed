/* cordon start. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "abi/warden/link.h"
#include "base/host/message.h"
#include "base/host/procfs.h"
#include "base/random.h"
#include "cmd/address.h"
#include "cmd/commands.h"
#include "cmd/live/start.h"
#include "cmd/options/options.h"
#include "cmd/plan/plan.h"
#include "warden/sandbox.h"

static struct options options;
static int starter = -1; /* a socket to the command that waits for a warden in the background */

/* The caller may be waiting for the end of any of these. The warden's own are all close-on-exec. */
static void close_inherited(void)
{
    AUTO_DIR DIR *open_fds = proc_open_directory(getpid(), "fd");

    for (int fd; (fd = proc_next_number(open_fds)) >= 0;)
        if (fd > STDERR_FILENO && fcntl(fd, F_GETFD) == 0)
            close(fd);
}

static void announce(void)
{
    int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);

    dprintf(STDOUT_FILENO, "%s\n", options.name);
    dup2(nothing, STDIN_FILENO);
    dup2(nothing, STDOUT_FILENO);
    if (starter >= 0) {
        dup2(nothing, STDERR_FILENO);
        close_inherited();
        send(starter, "", 1, MSG_NOSIGNAL);
        close(starter);
    }
    close(nothing);
}

/* Returns only in the warden. The command exits once that is ready, or with its status. */
static int go_to_background(void)
{
    int pair[2], status = 0;
    char ready;
    pid_t warden = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) ? -1 : fork();

    if (warden < 0)
        return complain_errno(-errno, "cannot start a warden");
    if (warden == 0) {
        starter = fcntl(pair[1], F_DUPFD_CLOEXEC, SENTRY_FD_FIRST_FREE);
        close(pair[0]);
        close(pair[1]);
        return starter < 0 || setsid() < 0 ? complain_errno(-errno, "cannot start a warden") : 0;
    }
    close(pair[1]);
    if (TEMP_FAILURE_RETRY(read(pair[0], &ready, 1)) == 1)
        exit(0);
    waitpid(warden, &status, 0);
    exit(status_of_failure(status, STATUS_FAILED));
}

int live_read_options(struct options *given, char **words, const char *command, const char *usage)
{
    if (options_parse(given, words))
        return STATUS_FAILED;
    if (given->help) {
        printf("usage: cordon %s %s\n", command, usage);
        options_print_help(stdout);
        exit(0);
    }
    if (given->command[0] || given->entrypoint)
        return complain(STATUS_FAILED, "%s takes no program, such as '%s'; see cordon exec",
                        command, given->entrypoint ?: given->command[0]);
    if (given->review)
        return complain(STATUS_FAILED,
                        "--review is for run; a live sandbox has `cordon diff --patch` "
                        "and `cordon commit`");
    given->name = given->name ?: word_printf("%012lx", random_u64() >> 16);
    if (!address_name_valid(given->name))
        return complain(STATUS_FAILED, "--name takes up to 64 letters, digits, dots, dashes and "
                                       "underscores, and starts with a letter or a digit");
    if (given->socket && !strchr(given->socket, '/'))
        given->socket = word_printf("./%s", given->socket);
    return 0;
}

int command_start(char **words)
{
    if (live_read_options(&options, words, "start",
                          "[--name NAME] [OPTIONS]\n\n"
                          "Starts a sandbox that lasts until `cordon stop`, and prints its name.\n"
                          "`cordon exec` runs programs in it."))
        return STATUS_FAILED;
    if (!options.foreground && go_to_background())
        return STATUS_FAILED;
    live_on_ready(announce);
    plan_and_run(&options);
}
