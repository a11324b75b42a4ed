/* cordon cp: which way, and to what name. */
#include "cmd/live/copy.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "base/host/message.h"
#include "base/host/status.h"
#include "base/host/words.h"
#include "cmd/commands.h"
#include "cmd/live/usage.h"

#define SYNOPSIS "cp SOURCE SANDBOX:PATH, or cp SANDBOX:PATH TARGET"

struct end {
    const char *sandbox; /* NULL for the host */
    const char *path;
};

struct live_call copy_call(const struct copy *copy, const char *op, const char *path)
{
    struct live_call call = live_call_new(copy->sandbox, op);

    fields_add(&call.request, "path", path);
    return call;
}

struct live_call copy_call_as_root(const struct copy *copy, const char *op, const char *path)
{
    struct live_call call = copy_call(copy, op, path);

    fields_add(&call.request, "user", "0");
    return call;
}

int copy_check_call(struct copy *copy, const struct live_call *call, int error)
{
    if (!error)
        return 0;
    copy->ended |= call->socket < 0 || error == -ESHUTDOWN || error == -EBUSY;
    if (copy->ended)
        copy->status = live_complain(call, error);
    else
        copy->status =
            complain(STATUS_FAILED, "%s:%s: %s", copy->sandbox,
                     fields_get(fields_of(&call->request), "path"), live_explain(call, error));
    return error;
}

int copy_check_host(struct copy *copy, const char *path, int error)
{
    if (error)
        copy->status = complain(STATUS_FAILED, "%s: %s", path, strerror(-error));
    return error;
}

void copy_skip(const char *path)
{
    notice("%s is left out: it is not a file, a directory or a symbolic link", path);
}

int copy_join(char *out, const char *directory, const char *name)
{
    const char *slash = *directory && directory[strlen(directory) - 1] != '/' ? "/" : "";
    return snprintf(out, PATH_MAX, "%s%s%s", directory, slash, name) < PATH_MAX ? 0 : -ENAMETOOLONG;
}

/* As in Docker, a path of the host's that holds a colon must begin with a dot or a slash. */
static struct end parse_end(const char *word)
{
    const char *colon = strchr(word, ':');
    const char *before = colon ? word_printf("%.*s", (int)(colon - word), word) : NULL;
    struct stat st;

    if (!colon || (strchr("./:", *word) && (stat(before, &st) || !S_ISSOCK(st.st_mode))))
        return (struct end){NULL, word};
    return (struct end){before, colon[1] ? colon + 1 : "."};
}

/* Follows links. Leaves the reply in `call`, if the end is inside. */
static int find_mode(const struct end *end, struct live_call *call, mode_t *mode)
{
    struct stat st = {0};
    int error;

    if (end->sandbox) {
        fields_add_number(&call->request, "follow", 1);
        error = live_ask(call);
        st.st_mode = (mode_t)fields_number(call->reply, "mode", 0);
    } else {
        error = stat(end->path, &st) ? -errno : 0;
    }
    *mode = st.st_mode;
    return error;
}

static int check(struct copy *copy, const struct end *end, const struct live_call *call, int error)
{
    return end->sandbox ? copy_check_call(copy, call, error)
                        : copy_check_host(copy, end->path, error);
}

/* "." if the source stands for its contents, as DIR/. does. It is the user's own text. */
static const char *last_name(const char *source)
{
    size_t len = strlen(source);

    while (len && source[len - 1] == '/')
        len--;
    const char *slash = memrchr(source, '/', len), *start = slash ? slash + 1 : source;
    const char *name = word_printf("%.*s", (int)(source + len - start), start);
    return !*name || strcmp(name, "..") == 0 ? "." : name;
}

/* NULL if there can be none. */
static const char *choose_target(struct copy *copy, const struct end *from, bool is_tree,
                                 const struct end *to)
{
    static char inside[PATH_MAX];
    AUTO_CALL struct live_call call = copy_call(copy, "stat", to->path);
    mode_t mode;
    int error = find_mode(to, &call, &mode);

    if (!error && S_ISDIR(mode)) {
        error = copy_join(inside, to->path, last_name(from->path));
        return copy_check_host(copy, to->path, error) ? NULL : inside;
    }
    if (!error && is_tree)
        error = -ENOTDIR;
    if (error == -ENOENT && *to->path && (is_tree || to->path[strlen(to->path) - 1] != '/'))
        error = 0;
    return check(copy, to, &call, error) ? NULL : to->path;
}

int command_cp(char **words)
{
    usage_check(
        words, 2, 2, SYNOPSIS,
        "Copies a file or a tree into or out of a live sandbox. DIR/. means what is in DIR.");
    struct end from = parse_end(words[0]), to = parse_end(words[1]);
    if (!from.sandbox == !to.sandbox)
        return complain(STATUS_FAILED, "exactly one side must be in a sandbox: " SYNOPSIS);

    struct copy copy = {.sandbox = from.sandbox ?: to.sandbox};
    AUTO_CALL struct live_call source = copy_call_as_root(&copy, "stat", from.path);
    mode_t mode;
    if (check(&copy, &from, &source, find_mode(&from, &source, &mode)))
        return copy.status;
    if (!S_ISDIR(mode) && !S_ISREG(mode))
        return complain(STATUS_FAILED, "%s is neither a regular file nor a directory", words[0]);

    const char *target = choose_target(&copy, &from, S_ISDIR(mode), &to);
    signal(SIGPIPE, SIG_IGN);
    if (target && from.sandbox)
        copy_out_of_sandbox(&copy, from.path, source.reply, target);
    else if (target)
        copy_into_sandbox(&copy, from.path, target);
    return copy.status;
}
