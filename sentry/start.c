/* The order in which a sandbox starts: its tree, its user, the set-up commands, and its program. */
#include "sentry/start.h"

#include <stdlib.h>

#include "abi/warden/client.h"
#include "base/heap.h"
#include "netstack-shim/netstack.h"
#include "sentry/control/boot/boot.h"
#include "sentry/control/boot/ending.h"
#include "sentry/control/container/container.h"
#include "sentry/control/live/live.h"
#include "sentry/exec/sudo_hint.h"
#include "vfs/core/fd_table.h"
#include "vfs/core/mount.h"
#include "vfs/core/path.h"
#include "vfs/dev/stdio.h"
#include "vfs/stream/output.h"

static struct spawn first_program;

static void enter_tree(const char *workdir)
{
    AUTO_PATH struct path dir = {0};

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

static void program_exited(void *context, int status)
{
    end_run(status < 0 ? EXIT_CANNOT_EXEC : EXIT_ENDED, abs(status), "");
}

static void finish(const struct message_header *header, const void *payload, size_t len, int fd)
{
    end_run(EXIT_FINISHED, 0, "");
}

static void finish_booting(const struct launch *launch)
{
    if (launch->argv.count)
        boot_hold_program(launch, &first_program);
    else
        caller_release(caller);
    caller = NULL;
    run_reached(STAGE_STARTED);

    if (launch->argv.count && !launch->container.len)
        boot_check(boot_release_program(), "start its program", "");
    else
        live_start(launch);
}

void sandbox_start(const struct launch *launch)
{
    static struct job_ids no_ids;
    struct fields container = {launch_text(launch, launch->container.first), launch->container.len};

    first_program = (struct spawn){
        .caller.cred = boot_allocated(cred_new(0, 0)),
        .caller.fs = boot_allocated(fs_context_copy(&(struct fs_context){.umask = 022})),
        .caller.fds = boot_allocated(fd_table_new()),
        .caller.ids = &no_ids,
        .prepare = container_prepare_process,
        .attributes = container,
        .exited = program_exited,
    };
    boot_build_tree(launch);
    container_restrict_tree(container);
    container_load_profile(container);
    warden_on_event(EVENT_FINISH, finish);
    caller = &first_program.caller;
    enter_tree(launch_text(launch, launch->workdir));

    cred_put(caller->cred);
    caller->cred = boot_allocated(cred_from_launch(launch));
    caller->fs->umask = launch->umask;
    if (!launch->sudo && !container.len)
        sudo_hint_enable();
    if (launch->max_output)
        stdio_limit_output(launch->max_output, output_exceeded);
    if (launch->argv.count)
        install_stdio(launch);
    run_reached(STAGE_SETTING_UP);
    boot_set_up(launch, finish_booting);
}
