#include "cmd/oci/hooks.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/pidfd.h>
#include <sys/wait.h>

#include "base/host/descriptor.h"
#include "base/host/message.h"

#define OUTPUT_SHOWN 512

const char *const hook_stages[] = {"prestart", "createRuntime", "poststart", "poststop", NULL};

struct hook {
    const char *path;
    struct words args, env;
    int64_t timeout; /* seconds; 0 for none */
};

static struct hook read_hook(json_t *object)
{
    return (struct hook){
        .path = config_text(object, "path"),
        .args = config_words(object, "args"),
        .env = config_words(object, "env"),
        .timeout = config_number(object, "timeout", 0),
    };
}

int hooks_read(json_t *config)
{
    for (const char *const *stage = hook_stages; *stage; stage++) {
        config_for_each(object, json_object_get(config, "hooks"), *stage) {
            struct hook hook = read_hook(object);
            if (!hook.path || hook.path[0] != '/' || hook.timeout < 0)
                return complain(-EINVAL, "a %s hook needs an absolute path, and a positive timeout",
                                *stage);
        }
    }
    return 0;
}

static pid_t spawn(const struct hook *hook, int input, int output)
{
    const char *only_path[] = {hook->path, NULL};
    posix_spawn_file_actions_t actions;
    pid_t pid;

    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO);
    int error =
        posix_spawn(&pid, hook->path, &actions, NULL, (char **)(hook->args.items ?: only_path),
                    hook->env.items ? (char **)hook->env.items : environ);
    posix_spawn_file_actions_destroy(&actions);
    return error ? -error : pid;
}

/* What went wrong, or NULL. */
static const char *await(pid_t pid, int64_t timeout)
{
    struct pollfd ended = {.fd = pidfd_open(pid, 0), .events = POLLIN};
    bool late = timeout && poll(&ended, 1, (int)MIN(timeout, INT_MAX / 1000) * 1000) == 0;
    int status = 0;

    close(ended.fd);
    if (late)
        kill(pid, SIGKILL);
    waitpid(pid, &status, 0);
    if (late)
        return "ran out of time";
    if (WIFSIGNALED(status))
        return word_printf("was killed by signal %d", WTERMSIG(status));
    return status ? word_printf("exited with status %d", WEXITSTATUS(status)) : NULL;
}

static int run(const struct hook *hook, const char *stage, json_t *state)
{
    AUTO_CLOSE int input = memfd_holding(NULL, 0), output = memfd_holding(NULL, 0);
    bool ready = output >= 0 && json_dumpfd(state, input, 0) == 0 && lseek(input, 0, SEEK_SET) == 0;
    pid_t pid = ready ? spawn(hook, input, output) : -errno;
    const char *problem =
        pid < 0 ? word_printf("cannot run (%s)", strerror(-pid)) : await(pid, hook->timeout);
    char said[OUTPUT_SHOWN];
    ssize_t len = pread(output, said, sizeof said, 0);

    if (!problem)
        return 0;
    return complain(-ECANCELED, "the %s hook %s %s%s%.*s", stage, hook->path, problem,
                    len > 0 ? ": " : "", (int)MAX(len, 0), said);
}

int hooks_run(json_t *config, const char *stage, json_t *state)
{
    int error = 0;

    config_for_each(object, json_object_get(config, "hooks"), stage) {
        struct hook hook = read_hook(object);
        error = error ?: run(&hook, stage, state);
    }
    return error;
}
