#include "sentry/control/oversight.h"

#include <errno.h>
#include <limits.h>
#include <string.h>

#include "abi/warden/client.h"
#include "abi/warden/oversight.h"
#include "base/account.h"
#include "base/heap.h"
#include "sentry/platform/lane.h"
#include "vfs/core/path.h"
#include "vfs/core/special.h"
#include "vfs/overlay/node.h"

struct warrant {
    struct list link; /* on `unanswered` */
    struct oversight_request header;
    struct text command;
    int verdict;
    struct call *call; /* that is parked for it, or NULL */
};

static bool judging, auditing;
static struct list unanswered;

/* Returns the verdict if the request has one. */
static int send_text(struct oversight_request header, const char *text, size_t len)
{
    static struct {
        struct oversight_request header;
        char text[OVERSIGHT_TEXT_MAX];
    } message;

    for (; len > sizeof message.text; text += sizeof message.text, len -= sizeof message.text) {
        message.header = (struct oversight_request){.op = OVERSEE_PART};
        memcpy(message.text, text, sizeof message.text);
        warden_tell(REQUEST_OVERSIGHT, 0, &message, sizeof message);
    }
    message.header = header;
    memcpy(message.text, text, len);

    struct warden_exchange exchange = {.request = &message, .request_len = sizeof header + len};
    if (header.op == OVERSEE_JUDGE)
        return (int)warden_ask(REQUEST_OVERSIGHT, &exchange);
    warden_tell(REQUEST_OVERSIGHT, 0, exchange.request, exchange.request_len);
    return 0;
}

static void tell(struct oversight_request header)
{
    warden_tell(REQUEST_OVERSIGHT, 0, &header, sizeof header);
}

static const char *path_of(const struct dentry *dentry, char path[PATH_MAX])
{
    return dentry_path_from(NULL, dentry, path, PATH_MAX) < 0 ? "(too long)" : path;
}

/* ---- Commands. ---- */

static void append_string(struct text *text, const char *string)
{
    text_append(text, string, strlen(string) + 1);
}

static struct warrant *warrant_new(const struct task *t, const struct exec_request *request,
                                   const struct program *program, size_t argc)
{
    struct warrant *warrant = heap_new(struct warrant);
    char path[PATH_MAX];
    static uint64_t last_id;

    if (!warrant)
        return NULL;
    warrant->header = (struct oversight_request){.op = OVERSEE_JUDGE,
                                                 .pid = t->process->ids.pid,
                                                 .id = ++last_id,
                                                 .value = request->argv.count - argc};
    append_string(&warrant->command, path_of(program->file->dentry, path));
    append_string(&warrant->command, request->path);
    append_string(&warrant->command, path_of(t->caller.fs->cwd, path));
    text_append(&warrant->command, request->argv.data, request->argv.len);
    if (warrant->command.failed)
        warrant_free(TAKE(warrant));
    return warrant;
}

void warrant_free(struct warrant *warrant)
{
    if (!warrant)
        return;
    if (list_linked(&warrant->link))
        tell((struct oversight_request){.op = OVERSEE_WITHDRAW, .id = warrant->header.id});
    list_remove(&warrant->link);
    text_release(&warrant->command);
    heap_free(warrant);
}

static void drop_warrant(void *warrant)
{
    warrant_free(warrant);
}

static bool same_command(const struct warrant *a, const struct warrant *b)
{
    return a->header.value == b->header.value && a->command.len == b->command.len &&
           memcmp(a->command.data, b->command.data, a->command.len) == 0;
}

/* A parked execve reads its arguments afresh. If they have changed, that is a new question. */
static struct warrant *submit(struct warrant *warrant, struct warrant *earlier)
{
    if (earlier && same_command(earlier, warrant)) {
        warrant_free(warrant);
        return earlier;
    }
    warrant_free(earlier);
    if (judging)
        warrant->verdict = send_text(warrant->header, warrant->command.data, warrant->command.len);
    if (warrant->verdict == -EINPROGRESS)
        list_append(&unanswered, &warrant->link);
    return warrant;
}

int warrant_seek(struct task *t, const struct exec_request *request, const struct program *program,
                 size_t argc, struct warrant **out)
{
    if (!judging && !auditing)
        return 0;
    struct warrant *warrant = warrant_new(t, request, program, argc);
    if (!warrant)
        return -ENOMEM;

    warrant = submit(warrant, TAKE(t->call.state));
    if (warrant->verdict == -EINPROGRESS && t->in_call) {
        warrant->call = &t->call;
        t->call.state = warrant;
        t->call.drop_state = drop_warrant;
        return -EWAIT_UNINTERRUPTIBLE; /* no program expects EINTR of execve */
    }
    *out = warrant;
    return warrant->verdict == -EINPROGRESS ? 0 : warrant->verdict;
}

int warrant_verdict(const struct warrant *warrant)
{
    return warrant ? warrant->verdict : 0;
}

void warrant_use(struct warrant *warrant)
{
    if (warrant && auditing) {
        warrant->header.op = OVERSEE_EXEC;
        send_text(warrant->header, warrant->command.data, warrant->command.len);
    }
    warrant_free(warrant);
}

static void take_answer(uint64_t id, int verdict)
{
    list_for_each(warrant, &unanswered, struct warrant, link) {
        if (warrant->header.id != id)
            continue;
        list_remove(&warrant->link);
        warrant->verdict = verdict;
        if (warrant->call)
            call_wake(warrant->call);
        else
            wait_wake(&lanes_changed, WAIT_ANY);
    }
}

static void hear_warden(const struct message_header *header, const void *payload, size_t len,
                        int fd)
{
    const uint32_t *news = payload;

    if (*news == OVERSIGHT_ANSWER)
        take_answer(header->id, header->status);
    else
        stdio_hold_output(*news == OVERSIGHT_HOLD);
    if (*news == OVERSIGHT_HOLD)
        tell((struct oversight_request){.op = OVERSEE_HELD, .id = header->id});
}

/* ---- The rest of the audit. ---- */

void oversight_on_exit(const struct process *process)
{
    if (auditing)
        tell((struct oversight_request){
            .op = OVERSEE_EXIT, .pid = process->ids.pid, .value = process->exit_status});
}

static pid_t caller_pid(void)
{
    return caller && caller->ids ? caller->ids->pid : 0;
}

/* The system's directories are shown as `public_only`, and are not what the user shared. */
static void file_opened(const struct dentry *dentry, int flags, int error)
{
    const struct node *node = dentry_node(dentry);
    const struct layer *layer = node ? node_layer(node) : NULL;
    char buffer[PATH_MAX];

    if (!layer || !layer->has_host || layer->host.public_only ||
        (error && error != -EACCES && error != -EROFS))
        return;
    const char *path = path_of(dentry, buffer);
    struct oversight_request header = {
        .op = error ? OVERSEE_REFUSED : OVERSEE_OPEN, .pid = caller_pid(), .value = flags};
    send_text(header, path, strlen(path));
}

/* Programs retry. Running short of host descriptors only evicts a cache. */
static void limit_hit(enum account account)
{
    static nanos quiet_until[ACCOUNT_COUNT];
    nanos now = time_now();

    if (account == ACCOUNT_HOST_FDS || now < quiet_until[account])
        return;
    quiet_until[account] = now + SECOND;
    tell((struct oversight_request){.op = OVERSEE_LIMIT, .pid = caller_pid(), .value = account});
}

void oversight_start(bool judge_commands, bool audit)
{
    judging = judge_commands;
    auditing = audit;
    warden_on_event(EVENT_OVERSIGHT, hear_warden);
    if (audit) {
        dentry_on_open(file_opened);
        account_on_refusal(limit_hit);
    }
}
