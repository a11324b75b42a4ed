/* Starts the first process, and connects its life to the warden. */
#include "sentry/control/boot/boot.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "abi/warden/client.h"
#include "base/heap.h"
#include "netstack-shim/netstack.h"
#include "sentry/control/boot/ending.h"
#include "sentry/control/container/container.h"
#include "sentry/control/kernel.h"
#include "sentry/control/live/live.h"
#include "sentry/task/task.h"
#include "vfs/core/fd_table.h"
#include "vfs/core/mount.h"
#include "vfs/core/path.h"
#include "vfs/core/special.h"

static struct spawn first_program;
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

struct strings boot_copy_list(const struct launch *launch, struct launch_list list)
{
    char *data = boot_allocated(heap_alloc(list.len + 1));

    memcpy(data, launch_text(launch, list.first), list.len);
    return (struct strings){.data = data, .len = list.len, .count = list.count};
}

static void enter_tree(const char *workdir)
{
    AUTO_DENTRY struct dentry *dir = NULL;

    fs_context_set(&caller->fs->root, mount_root());
    boot_check(path_lookup(mount_root(), workdir, PATH_DIRECTORY, &dir), "start in ", workdir);
    fs_context_set(&caller->fs->cwd, dir);
}

static void output_exceeded(void)
{
    end_run(EXIT_OUTPUT_LIMIT, 0, "");
}

static void install_stdio(const struct launch *launch)
{
    struct file *files[3];

    boot_check(stdio_open(files), "open the standard streams", "");
    for (int fd = 0; fd < 3; fd++) {
        if (!files[fd])
            continue;
        boot_check(netstack_adopt_stdio(fd, &files[fd]), "open the standard streams", "");
        if (!launch->closed_stdio[fd])
            boot_check(fd_install_at(caller->fds, fd, files[fd], false), "install stdio", "");
        file_put(files[fd]);
    }
}

static int check_executable(const char *path)
{
    AUTO_DENTRY struct dentry *dentry = NULL;
    int error = path_lookup(NULL, path, 0, &dentry);
    if (error)
        return error;

    struct inode *inode = dentry_inode(dentry);
    return S_ISREG(inode->mode) ? inode_permission(inode, X_OK) : -EACCES;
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

static void program_exited(void *context, int status)
{
    end_run(status < 0 ? EXIT_CANNOT_EXEC : EXIT_ENDED, abs(status), "");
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

static void finish(const struct message_header *header, const void *payload, size_t len, int fd)
{
    end_run(EXIT_FINISHED, 0, "");
}

void boot_pass_signals(pid_t pid)
{
    signalled_pid = pid;
    warden_on_event(EVENT_SIGNAL, forward_signal);
}

int boot_release_program(void)
{
    if (!first_program.path)
        return -EALREADY;
    pid_t pid = kernel_spawn(&first_program);
    if (pid < 0)
        end_run(EXIT_CANNOT_EXEC, -pid, "");

    first_program.path = NULL;
    process_find(pid)->is_first = true;
    terminal_give_console(&process_find(pid)->ids);
    boot_pass_signals(pid);
    return 0;
}

static void hold_program(const struct launch *launch)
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

    first_program.path = path;
    first_program.argv = boot_copy_list(launch, launch->argv);
    first_program.envp = boot_copy_list(launch, launch->envp);
}

static void finish_booting(const struct launch *launch)
{
    if (launch->argv.count)
        hold_program(launch);
    else
        caller_release(caller);
    caller = NULL;
    run_reached(STAGE_STARTED);

    if (launch->argv.count && !launch->container.len)
        boot_check(boot_release_program(), "start its program", "");
    else
        live_start(launch);
}

void boot_start_program(const struct launch *launch)
{
    static struct job_ids no_ids;
    struct fields container = {launch_text(launch, launch->container.first), launch->container.len};

    first_program = (struct spawn){
        .caller.cred = boot_allocated(cred_new(0, 0)),
        .caller.fs = boot_allocated(heap_new(struct fs_context)),
        .caller.fds = boot_allocated(fd_table_new()),
        .caller.ids = &no_ids,
        .prepare = container_prepare_process,
        .attributes = container,
        .exited = program_exited,
    };
    *first_program.caller.fs = (struct fs_context){.refs = 1, .umask = 022};
    boot_build_tree(launch);
    container_restrict_tree(container);
    container_load_profile(container);
    warden_on_event(EVENT_FINISH, finish);
    caller = &first_program.caller;
    enter_tree(launch_text(launch, launch->workdir));

    cred_put(caller->cred);
    caller->cred = boot_allocated(cred_from_launch(launch));
    caller->fs->umask = launch->umask;
    if (launch->max_output)
        stdio_limit_output(launch->max_output, output_exceeded);
    if (launch->argv.count)
        install_stdio(launch);
    run_reached(STAGE_SETTING_UP);
    boot_set_up(launch, finish_booting);
}
