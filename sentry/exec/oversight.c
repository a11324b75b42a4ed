#include "sentry/exec/oversight.h"

#include <errno.h>
#include <limits.h>
#include <string.h>

#include "abi/warden/client.h"
#include "abi/warden/oversight.h"
#include "base/account.h"
#include "base/heap.h"
#include "sentry/exec/command_rules.h"
#include "vfs/core/path.h"
#include "vfs/dev/stdio.h"
#include "vfs/overlay/node.h"

struct approval {
    struct list link; /* on `unanswered` */
    struct oversight_request header;
    struct text command;
    struct warden_query query;
    int verdict;
    struct call *call; /* that is parked for it, or NULL */
};

static const char *rules;
static unsigned rule_count;
static bool auditing;
static struct list unanswered;

/* `query` is NULL unless the request has a reply. */
static void send_text(struct oversight_request header, const char *text, size_t len,
                      struct warden_query *query)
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
    if (query)
        warden_query_send(query, REQUEST_OVERSIGHT, &message, sizeof header + len, -1);
    else
        warden_tell(REQUEST_OVERSIGHT, 0, &message, sizeof header + len);
}

static void tell(struct oversight_request header)
{
    warden_tell(REQUEST_OVERSIGHT, 0, &header, sizeof header);
}

static const char *path_of(struct path found, char path[PATH_MAX])
{
    return path_text_from(mount_root(), found, path, PATH_MAX) < 0 ? "(too long)" : path;
}

/* ---- Commands. ---- */

static struct approval *approval_new(const struct task *t, const struct exec_request *request,
                                     const struct program *program, size_t argc)
{
    struct approval *approval = heap_new(struct approval);
    char path[PATH_MAX];
    static uint64_t last_id;

    if (!approval)
        return NULL;
    approval->header = (struct oversight_request){.op = OVERSEE_JUDGE,
                                                  .pid = t->process->ids.pid,
                                                  .id = ++last_id,
                                                  .value = strings_count(&request->argv) - argc};
    text_append_string(&approval->command, path_of(file_path(program->file), path));
    text_append_string(&approval->command, request->path);
    text_append_string(&approval->command, path_of(t->caller.fs->cwd, path));
    text_append(&approval->command, request->argv.data, request->argv.len);
    if (approval->command.failed)
        approval_free(TAKE(approval));
    return approval;
}

void approval_free(struct approval *approval)
{
    if (!approval)
        return;
    if (list_linked(&approval->link))
        tell((struct oversight_request){.op = OVERSEE_WITHDRAW, .id = approval->header.id});
    list_remove(&approval->link);
    warden_query_cancel(&approval->query);
    text_release(&approval->command);
    heap_free(approval);
}

static void drop_approval(void *approval)
{
    approval_free(approval);
}

static bool same_command(const struct approval *a, const struct approval *b)
{
    return a->header.value == b->header.value && a->command.len == b->command.len &&
           memcmp(a->command.data, b->command.data, a->command.len) == 0;
}

static void take_answer(uint64_t id, int verdict)
{
    list_for_each(approval, &unanswered, struct approval, link) {
        if (approval->header.id != id)
            continue;
        list_remove(&approval->link);
        approval->verdict = verdict;
        if (approval->call)
            call_wake(approval->call);
    }
}

static void judged(struct warden_query *query, long verdict, const void *reply, int fd)
{
    if (verdict != -EINPROGRESS)
        take_answer(container_of(query, struct approval, query)->header.id, (int)verdict);
}

static int find_rule(const struct approval *approval)
{
    struct guest_command command;

    if (!rule_count)
        return -ENOENT;
    return command_parse(&command, approval->command.data, approval->command.len,
                         approval->header.value)
               ? command_rules_match(&command, rules, rule_count)
               : -E2BIG;
}

/* A parked execve reads its arguments afresh. If they have changed, that is a new question. */
static struct approval *submit(struct approval *approval, struct approval *earlier)
{
    if (earlier && same_command(earlier, approval)) {
        approval_free(approval);
        return earlier;
    }
    approval_free(earlier);

    int rule = find_rule(approval);

    if (rule < 0) {
        approval->verdict = rule == -ENOENT ? 0 : rule;
    } else {
        approval->header.rule = (uint32_t)rule;
        approval->verdict = -EINPROGRESS;
        approval->query.answered = judged;
        list_append(&unanswered, &approval->link);
        send_text(approval->header, approval->command.data, approval->command.len,
                  &approval->query);
    }
    return approval;
}

int approval_seek(struct task *t, const struct exec_request *request, const struct program *program,
                  size_t argc, struct approval **out)
{
    if (!rule_count && !auditing)
        return 0;
    struct approval *approval = approval_new(t, request, program, argc);
    if (!approval)
        return -ENOMEM;

    approval = submit(approval, TAKE(t->call.state));
    if (approval->verdict == -EINPROGRESS && t->in_call) {
        t->call.state = approval;
        t->call.drop_state = drop_approval;
        return approval_verdict(approval);
    }
    *out = approval;
    return approval->verdict == -EINPROGRESS ? 0 : approval->verdict;
}

int approval_verdict(struct approval *approval)
{
    if (!approval || approval->verdict != -EINPROGRESS)
        return approval ? approval->verdict : 0;
    approval->call = current_call;
    return -EWAIT_UNINTERRUPTIBLE; /* no program expects EINTR of execve */
}

void approval_use(struct approval *approval)
{
    if (approval && auditing) {
        approval->header.op = OVERSEE_EXEC;
        send_text(approval->header, approval->command.data, approval->command.len, NULL);
    }
    approval_free(approval);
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
static void file_opened(struct path found, int flags, int error)
{
    const struct node *node = dentry_node(found.dentry);
    const struct overlay *overlay = node ? node_overlay(node) : NULL;
    char buffer[PATH_MAX];

    if (!overlay || !overlay->has_host || overlay->host.public_only ||
        (error && error != -EACCES && error != -EROFS))
        return;
    const char *path = path_of(found, buffer);
    struct oversight_request header = {
        .op = error ? OVERSEE_REFUSED : OVERSEE_OPEN, .pid = caller_pid(), .value = flags};
    send_text(header, path, strlen(path), NULL);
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

void oversight_start(const char *globs, unsigned count, bool audit)
{
    rules = globs;
    rule_count = count;
    auditing = audit;
    warden_on_event(EVENT_OVERSIGHT, hear_warden);
    if (audit) {
        open_observer = file_opened;
        account_on_refusal(limit_hit);
    }
}
