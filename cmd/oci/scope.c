#include "cmd/oci/scope.h"

#include <errno.h>
#include <spawn.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/host/message.h"
#include "base/host/words.h"
#include "cmd/oci/record.h"

#define READY '\1'

/* The keeper is a cat, which can only echo once systemd-run has made the scope and executed it. */
static int spawn_keeper(struct scope *scope, const char *slice)
{
    const char *argv[] = {
        "systemd-run",
        is_hosts_root() ? "--system" : "--user",
        "--scope",
        "--quiet",
        "--collect",
        "--property=Delegate=yes",
        "--property=TasksMax=infinity",
        word_printf("--unit=%s", scope->unit),
        word_printf("--slice=%s", *slice            ? slice
                                  : is_hosts_root() ? "system.slice"
                                                    : "user.slice"),
        "cat",
        NULL,
    };
    posix_spawn_file_actions_t actions;
    int pair[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair))
        return -errno;
    send(pair[0], &(char){READY}, 1, 0);
    posix_spawn_file_actions_init(&actions);
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        posix_spawn_file_actions_adddup2(&actions, pair[1], fd);
    int error = posix_spawnp(&scope->keeper, argv[0], &actions, NULL, (char **)argv, environ);
    posix_spawn_file_actions_destroy(&actions);
    close(pair[1]);
    scope->hold = pair[0];
    return -error;
}

int scope_start(struct scope *scope, const char *path, const char *id)
{
    char *name = word_printf("%s", path ?: word_printf(":cordon:%s", id)), said[512] = "";
    const char *slice = strsep(&name, ":"), *prefix = strsep(&name, ":");

    if (!name || strpbrk(name, ":/"))
        return complain(-EINVAL,
                        "--systemd-cgroup needs a cgroupsPath of SLICE:PREFIX:NAME, not %s", path);
    scope->unit = word_printf("%s-%s.scope", prefix, name);
    int error = spawn_keeper(scope, slice);
    if (error)
        return complain_errno(error, "--systemd-cgroup: cannot run systemd-run");

    for (size_t len = 0; len < sizeof said - 1 && read(scope->hold, said + len, 1) == 1; len++)
        if (said[len] == READY)
            return 0;
    return complain(-ECANCELED, "systemd cannot start %s: %.*s", scope->unit,
                    (int)strcspn(said, "\n"), said);
}

void scope_release(struct scope *scope)
{
    if (!scope->keeper)
        return;
    shutdown(scope->hold, SHUT_RDWR); /* the warden has a copy */
    close(scope->hold);
    waitpid(scope->keeper, NULL, 0);
    scope->keeper = 0;
}
