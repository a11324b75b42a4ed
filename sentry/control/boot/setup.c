/*
 * --setup. Stdin and stdout are the program's alone, so a command reads nothing and writes to
 * stderr. Without one, as in a live sandbox, its output is kept, and the end shown if it fails.
 */
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "abi/warden/client.h"
#include "base/loop.h"
#include "sentry/control/boot/boot.h"
#include "sentry/control/boot/ending.h"
#include "vfs/core/fd_table.h"
#include "vfs/core/path.h"
#include "vfs/tree/memory_file.h"

#define SHELL       "/bin/sh"
#define SHOWN_BYTES 4000
#define SHOWN_LINES 20

static struct {
    const struct launch *launch;
    struct caller *user;
    void (*then)(const struct launch *launch);
    const char *command; /* that is running, or is next */
    size_t left;
    struct file *kept; /* its output, or NULL */
    int status;
    struct work work;
} setup;

static void show_kept_output(void)
{
    char tail[SHOWN_BYTES + 1] = "";
    struct io io = io_local(tail, SHOWN_BYTES);
    off_t from = MAX(file_inode(setup.kept)->size - SHOWN_BYTES, 0);
    long len = file_read(setup.kept, &io, &from);
    char *rest = tail + MAX(len, 0);

    for (unsigned lines = 0; rest > tail && (rest[-1] != '\n' || lines++ < SHOWN_LINES);)
        rest--;
    for (const char *line; (line = strsep(&rest, "\n"));)
        if (*line)
            warden_notice("setup: %s", line);
}

static void install_streams(struct fd_table *fds)
{
    AUTO_FILE struct file *nothing = NULL;
    struct file *output = fd_lookup(setup.user->fds, STDERR_FILENO);
    int error = path_open(FROM_CWD, "/dev/null", O_RDONLY, 0, &nothing);

    if (!error && !output && !(error = memory_file_new("setup", 0, &setup.kept)))
        output = setup.kept;
    for (int fd = 0; fd < 3 && error >= 0; fd++)
        error = fd_install_at(fds, fd, fd == STDIN_FILENO ? nothing : output, false);
    boot_check(error, "open the streams of a set-up command", "");
}

static void command_ended(void *context, int status)
{
    setup.status = status;
    loop_schedule(&setup.work);
}

static void start_command(void)
{
    static const char before[] = "sh\0-c";
    struct text argv = {0};

    text_append(&argv, before, sizeof before);
    text_append_string(&argv, setup.command);
    struct spawn spawn = {
        .caller = {cred_get(setup.user->cred), boot_allocated(fs_context_copy(setup.user->fs)),
                   boot_allocated(fd_table_new()), setup.user->ids},
        .path = SHELL,
        .argv = argv,
        .envp = boot_copy_list(setup.launch, setup.launch->envp),
        .exited = command_ended,
    };

    caller = &spawn.caller;
    install_streams(caller->fds);
    caller = NULL;
    pid_t pid = kernel_spawn(&spawn);
    if (pid < 0)
        command_ended(NULL, pid);
    else
        boot_pass_signals(pid);
}

static void go_on(void)
{
    if (setup.left--)
        start_command();
    else
        setup.then(setup.launch);
}

static void take_status(struct work *work)
{
    caller = setup.user;
    if (setup.status && setup.kept)
        show_kept_output();
    if (setup.status)
        end_run(EXIT_SETUP_FAILED, setup.status, setup.command);
    file_put(TAKE(setup.kept));
    setup.command += strlen(setup.command) + 1;
    go_on();
}

void boot_set_up(const struct launch *launch, void (*then)(const struct launch *launch))
{
    setup.launch = launch;
    setup.user = caller;
    setup.then = then;
    setup.command = launch_text(launch, launch->setup.first);
    setup.left = launch->setup.count;
    setup.work.run = take_status;
    go_on();
}
