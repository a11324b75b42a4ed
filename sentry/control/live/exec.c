/* Starting a process for a client, and following it until it ends. */
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/heap.h"
#include "sentry/control/boot/boot.h"
#include "sentry/control/container/container.h"
#include "sentry/control/kernel.h"
#include "sentry/control/live/operation.h"
#include "sentry/control/live/pump.h"
#include "sentry/task/oom.h"
#include "sentry/task/task.h"
#include "vfs/core/event_file.h"
#include "vfs/core/fd_table.h"
#include "vfs/core/path.h"
#include "vfs/dev/stdio.h"
#include "vfs/tty/tty.h"

#define DEFAULT_ROWS    24
#define DEFAULT_COLUMNS 80

/* Lasts until the process has ended, and its terminal has shown everything. */
struct command {
    struct live_op *op; /* NULL once the client has gone */
    pid_t pid;
    bool detached, ended;
    int status;
    uint64_t earlier_oom_kills;
    struct file *master;
    struct pump *typing, *showing;
};

static void command_free(struct command *command)
{
    pump_free(command->typing);
    pump_free(command->showing);
    file_put(command->master);
    heap_free(command);
}

static void report(struct command *command)
{
    struct live_op *op = command->op;
    int status = command->status;
    uint64_t oom_kills = oom_kill_count - command->earlier_oom_kills;

    command_free(command);
    if (op) {
        fields_add_number(&op->reply, "status", status);
        if (oom_kills)
            fields_add_number(&op->reply, "oom_kills", (int64_t)oom_kills);
        /* The client may look on the host as soon as it hears. */
        op_finish_when_flushed(op, MIN(status, 0));
    }
}

static void process_ended(void *context, int status)
{
    struct command *command = context;

    command->ended = true;
    command->status = status;
    if (command->showing)
        pump_run_dry(command->showing);
    else
        report(command);
}

static void typing_ended(void *context, int error, uint64_t moved)
{
    struct command *command = context;
    pump_free(TAKE(command->typing));
}

/* If the client has closed the pipe, the terminal hangs up. */
static void showing_ended(void *context, int error, uint64_t moved)
{
    struct command *command = context;

    pump_free(TAKE(command->showing));
    pump_free(TAKE(command->typing));
    file_put(TAKE(command->master));
    if (command->ended)
        report(command);
}

static void client_left(struct live_op *op)
{
    struct command *command = op->state;

    command->op = NULL;
    if (!command->detached && !command->ended)
        signal_group(command->pid, &(siginfo_t){.si_signo = SIGKILL, .si_code = SI_KERNEL});
}

static struct winsize wanted_size(const struct live_op *op)
{
    return (struct winsize){.ws_row = op_number(op, "rows", DEFAULT_ROWS),
                            .ws_col = op_number(op, "columns", DEFAULT_COLUMNS)};
}

static int start_pump(struct command *command, const char *key, bool outward)
{
    struct pump_setup setup = {
        .file = command->master,
        .fd = op_take_fd(command->op, key),
        .outward = outward,
        .terminal = true,
        .ended = outward ? showing_ended : typing_ended,
        .context = command,
    };
    struct pump **pump = outward ? &command->showing : &command->typing;

    if (setup.fd < 0)
        return outward || op_text(command->op, key) ? -EBADF : 0;
    return (*pump = pump_new(setup)) ? 0 : -ENOMEM;
}

static int install_terminal(struct command *command)
{
    AUTO_DENTRY struct dentry *name = dentry_anonymous(&anonymous_inodes, "ptmx", S_IFCHR | 0600);
    AUTO_FILE struct file *slave = NULL;
    int error = name ? master_open(name, O_RDWR, &command->master) : -ENOMEM;
    if (error)
        return error;

    struct tty *tty = master_tty(command->master);
    tty->locked = false;
    tty->size = wanted_size(command->op);
    tty->modes.c_iflag |= IUTF8;
    error = tty_open_by_name(tty, O_RDWR | O_NOCTTY, &slave);
    for (int fd = 0; fd < 3 && error >= 0; fd++)
        error = fd_install_at(caller->fds, fd, slave, false);
    return MIN(error, 0) ?: start_pump(command, "stdin", false) ?: start_pump(command, "stdout", true);
}

static int open_stream(struct live_op *op, int number, struct file **out)
{
    static const char *const keys[] = {"stdin", "stdout", "stderr", "channel"};
    const char *index = op_text(op, keys[number]);

    if (number == STDERR_FILENO && index && !strcmp(index, op_text(op, "stdout") ?: "")) {
        *out = file_get(fd_lookup(caller->fds, STDOUT_FILENO));
        return 0;
    }
    if (!index)
        return path_open(FROM_CWD, "/dev/null", O_RDWR | O_NONBLOCK, 0, out)
                   ?: ((*out)->flags &= ~O_NONBLOCK, 0);
    int fd = op_take_fd(op, keys[number]);
    return fd < 0 ? fd : stdio_adopt_pipe(fd, out);
}

static int install_streams(struct live_op *op)
{
    int count = op_text(op, "channel") ? 4 : 3, error = 0;

    for (int fd = 0; fd < count && error >= 0; fd++) {
        AUTO_FILE struct file *file = NULL;
        error = open_stream(op, fd, &file) ?: fd_install_at(caller->fds, fd, file, false);
    }
    return MIN(error, 0);
}

static bool sets_variable(const struct live_op *op, const char *variable, const char *after)
{
    struct fields request = fields_of(&op->request);
    size_t len = strcspn(variable, "=") + 1;

    while ((after = fields_next(request, "env", after)))
        if (strncmp(after, variable, len) == 0)
            return true;
    return false;
}

/* Of two with one name, the later stands; the operation's own come last. */
static void gather_environment(const struct live_op *op, struct text *list)
{
    const struct launch *launch = op->launch;
    const char *variable = launch_text(launch, launch->envp.first);
    size_t inherited = op_number(op, "clear_env", 0) ? 0 : launch->envp.count;

    for (; inherited--; variable += strlen(variable) + 1)
        if (!sets_variable(op, variable, NULL) && (!op->home || strncmp(variable, "HOME=", 5) != 0))
            text_append_string(list, variable);
    if (op->home && !sets_variable(op, "HOME=", NULL))
        fields_add(list, "HOME", op->home);
    fields_for_each(own, fields_of(&op->request), "env")
        if (!sets_variable(op, own, own))
            text_append_string(list, own);
}

static pid_t spawn(struct command *command)
{
    const struct live_op *op = command->op;
    AUTO_TEXT struct text argv = {0}, envp = {0};
    char path[PATH_MAX];

    fields_for_each(arg, fields_of(&op->request), "arg")
        text_append_string(&argv, arg);
    text_append(&envp, "", 0);
    gather_environment(op, &envp);
    if (argv.failed || envp.failed || !argv.len)
        return argv.failed || argv.len ? -ENOMEM : -EINVAL;

    const char *search_path =
        fields_get(fields_of(&envp), "PATH") ?: launch_text(op->launch, op->launch->search_path);
    int error = boot_find_program(argv.data, search_path, path);
    if (error)
        return error;

    struct spawn request = {
        .caller = {TAKE(caller->cred), TAKE(caller->fs), TAKE(caller->fds), caller->ids},
        .path = path,
        .argv = argv,
        .envp = envp,
        .prepare = container_prepare_process,
        .attributes = fields_of(&op->request),
        .exited = process_ended,
        .context = command,
    };
    argv = envp = (struct text){0};
    caller = NULL;
    return kernel_spawn(&request);
}

int op_exec(struct live_op *op)
{
    struct command *command = heap_new(struct command);
    if (!command)
        return -ENOMEM;
    command->op = op;
    command->earlier_oom_kills = oom_kill_count;
    command->detached = op_number(op, "detach", 0);

    int error = op_number(op, "terminal", 0) ? install_terminal(command) : install_streams(op);
    pid_t pid = error ?: spawn(command);
    if (pid < 0) {
        command_free(command);
        return pid;
    }
    command->pid = pid;
    if (command->master)
        tty_take_control(master_tty(command->master), &process_find(pid)->ids);
    op->state = command;
    op->cancel = client_left;
    fields_add_number(&op->reply, "pid", pid);
    return 0;
}

int op_resize(struct live_op *op)
{
    const struct process *process = process_find((pid_t)op_number(op, "pid", 0));
    if (!process || process->on_exit != process_ended)
        return -ESRCH;

    const struct command *command = process->exit_context;
    if (!command->master)
        return -ENOTTY;
    tty_resize(master_tty(command->master), wanted_size(op));
    if (op_number(op, "redraw", 0))
        tty_ask_redraw(master_tty(command->master));
    return 0;
}
