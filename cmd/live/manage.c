/* The small commands on live sandboxes: ls, ps, extend, pause, unpause and stop. */
#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/host/message.h"
#include "base/host/status.h"
#include "cmd/address.h"
#include "cmd/commands.h"
#include "cmd/live/client.h"
#include "cmd/live/usage.h"
#include "cmd/options/options.h"

#define INFO_PATIENCE_S 2 /* a warden may have been stopped, or be writing changes back */

static const char *show_duration(int64_t ms)
{
    int64_t seconds = ms / 1000;

    if (ms < 0)
        return "-";
    if (seconds >= 3600)
        return word_printf("%ldh%02ldm", seconds / 3600, seconds / 60 % 60);
    return seconds >= 60 ? word_printf("%ldm%02lds", seconds / 60, seconds % 60)
                         : word_printf("%lds", seconds);
}

/* A value may come from a guest, or from an image. */
static void print_column(struct fields record, const char *key, int width)
{
    printf("%-*s", width, word_printable(fields_get(record, key) ?: ""));
}

static void list_one(const char *name)
{
    AUTO_CALL struct live_call call = live_call_new(name, "info");
    struct timeval patience = {.tv_sec = INFO_PATIENCE_S};
    int error = live_send(&call);

    if (!error) {
        setsockopt(call.socket, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
        error = live_receive(&call);
    }
    if (error == -ECONNREFUSED)
        address_sweep(name);
    if (error == -ECONNREFUSED || error == -ESHUTDOWN)
        return;
    printf("%-20s %-8s %-8s %-8s %-8s ", name, fields_get(call.reply, "state") ?: "busy",
           fields_get(call.reply, "pid") ?: "-",
           show_duration(fields_number(call.reply, "age_ms", -1)),
           show_duration(fields_number(call.reply, "left_ms", -1)));
    print_column(call.reply, "workdir", 0);
    putchar('\n');
}

int command_ls(char **words)
{
    struct dirent **entries = NULL;

    usage_check(words, 0, 0, "ls", "Lists the caller's live sandboxes.");
    int directory = address_open_directory(false);
    if (directory < 0 && directory != -ENOENT)
        return complain(STATUS_FAILED, "cannot use %s: %s", address_directory(),
                        strerror(-directory));

    int count = directory < 0 ? 0 : scandirat(directory, ".", &entries, NULL, alphasort);
    printf("%-20s %-8s %-8s %-8s %-8s %s\n", "NAME", "STATE", "PID", "AGE", "LEFT", "DIRECTORY");
    for (int i = 0; i < count; i++) {
        if (address_name_valid(entries[i]->d_name))
            list_one(entries[i]->d_name);
        free(entries[i]);
    }
    free(entries);
    return 0;
}

int command_ps(char **words)
{
    usage_check(words, 1, 1, "ps SANDBOX", "Lists the processes in a live sandbox.");
    AUTO_CALL struct live_call call = live_call_new(words[0], "ps");
    int error = live_ask(&call);
    if (error)
        return live_complain(&call, error);

    puts("PID     PPID    UID        STATE    NAME");
    for (struct fields record; fields_take_record(&call.reply, "pid", &record); putchar('\n')) {
        print_column(record, "pid", 8);
        print_column(record, "ppid", 8);
        print_column(record, "uid", 11);
        print_column(record, "state", 9);
        print_column(record, "name", 0);
    }
    return 0;
}

static int ask(struct live_call *call)
{
    int error = live_ask(call);
    return error ? live_complain(call, error) : (uint8_t)fields_number(call->reply, "exit", 0);
}

int command_extend(char **words)
{
    nanos time;

    usage_check(words, 2, 2, "extend SANDBOX TIME",
                "Ends a live sandbox TIME from now, in place of its --timeout.");
    if (!parse_duration(words[1], &time))
        return complain(STATUS_FAILED, "extend needs a time such as 30, 1.5s or 10m, not '%s'",
                        words[1]);
    AUTO_CALL struct live_call call = live_call_new(words[0], "timeout");
    fields_add_number(&call.request, "ms", MAX(time / MILLISECOND, 1));
    return ask(&call);
}

static int ask_each(char **sandboxes, const char *op, const char *help)
{
    int status = 0;

    usage_check(sandboxes, 1, SIZE_MAX, word_printf("%s SANDBOX...", op), help);
    for (; *sandboxes; sandboxes++) {
        AUTO_CALL struct live_call call = live_call_new(*sandboxes, op);
        if (strcmp(op, "stop") == 0)
            live_pass(&call, "stderr", STDERR_FILENO);
        status = ask(&call) ?: status;
    }
    return status;
}

int command_pause(char **words)
{
    return ask_each(words, "pause", "Freezes every process in each.");
}

int command_unpause(char **words)
{
    return ask_each(words, "unpause", "Undoes `cordon pause`.");
}

int command_stop(char **words)
{
    return ask_each(words, "stop", "Kills the processes in each, and ends it.");
}
