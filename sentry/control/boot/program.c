/* Starts the first process, and connects its life to the warden. */
#include "sentry/control/boot/boot.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "abi/warden/client.h"
#include "sentry/control/boot/ending.h"
#include "sentry/control/kernel.h"
#include "sentry/task/task.h"
#include "vfs/core/path.h"
#include "vfs/tty/terminal.h"

static struct spawn *held;  /* the first program, until it is released */
static pid_t signalled_pid; /* the first program, or before that a set-up command */

void boot_check(long error, const char *step, const char *object)
{
    char text[sizeof((struct exit_request){0}.step)];

    if (error >= 0)
        return;
    snprintf(text, sizeof text, "%s%s", step, object);
    end_run(EXIT_CANNOT_BOOT, (int)-error, text);
}

void *boot_allocated(void *block)
{
    boot_check(block ? 0 : -ENOMEM, "start within --memory", "");
    return block;
}

struct text boot_copy_list(const struct launch *launch, struct launch_list list)
{
    struct text copy = {0};

    text_append(&copy, launch_text(launch, list.first), list.len);
    boot_allocated(copy.data);
    return copy;
}

static int check_executable(const char *path)
{
    AUTO_PATH struct path found = {0};
    int error = path_lookup(FROM_CWD, path, 0, &found);
    return error ?: S_ISREG(path_inode(found)->mode) ? path_permission(found, X_OK) : -EACCES;
}

int boot_find_program(const char *name, const char *search_path, char path[PATH_MAX])
{
    int error = -ENOENT;

    if (strchr(name, '/'))
        return snprintf(path, PATH_MAX, "%s", name) < PATH_MAX ? 0 : -ENAMETOOLONG;
    for (const char *dir = search_path, *end; *name; dir = end + 1) {
        end = strchrnul(dir, ':');
        int len = (int)(end - dir);
        if (snprintf(path, PATH_MAX, "%.*s%s%s", len, dir, len ? "/" : "", name) < PATH_MAX) {
            int result = check_executable(path);
            if (result == 0)
                return 0;
            if (result == -EACCES)
                error = result;
        }
        if (!*end)
            break;
    }
    return error;
}

static void forward_signal(const struct message_header *header, const void *payload, size_t len,
                           int fd)
{
    const struct process *first = process_find(signalled_pid);
    int signal;

    if (!first || len != sizeof signal)
        return;
    memcpy(&signal, payload, sizeof signal);
    if (signal > 0)
        process_hooks.signal(signalled_pid, &(siginfo_t){.si_signo = signal, .si_code = SI_USER});
    else
        process_hooks.signal(-first->ids.pgid,
                             &(siginfo_t){.si_signo = -signal, .si_code = SI_KERNEL});
}

void boot_pass_signals(pid_t pid)
{
    signalled_pid = pid;
    warden_on_event(EVENT_SIGNAL, forward_signal);
}

int boot_release_program(void)
{
    if (!held)
        return -EALREADY;
    pid_t pid = kernel_spawn(TAKE(held));
    if (pid < 0)
        end_run(EXIT_CANNOT_EXEC, -pid, "");

    process_find(pid)->is_first = true;
    terminal_give_console(&process_find(pid)->ids);
    boot_pass_signals(pid);
    return 0;
}

void boot_hold_program(const struct launch *launch, struct spawn *spawn)
{
    static char path[PATH_MAX];
    int error = boot_find_program(launch_text(launch, launch->program),
                                  launch_text(launch, launch->search_path), path);

    /* An engine is told of a missing program when it creates the container, and not later. */
    if (!error && launch->container.len)
        error = check_executable(path);
    if (error)
        end_run(EXIT_CANNOT_EXEC, -error, "");
    boot_watch_misses(launch);

    held = spawn;
    held->path = path;
    held->argv = boot_copy_list(launch, launch->argv);
    held->envp = boot_copy_list(launch, launch->envp);
}
