/* Serves abi/warden/oversight.h. */
#include <errno.h>
#include <fcntl.h>
#include <sys/wait.h>

#include "base/account.h"
#include "warden/oversight/audit.h"
#include "warden/oversight/oversight.h"
#include "warden/services/plan.h"

static struct text gathered; /* the parts so far */

static void audit_exit(const struct oversight_request *header)
{
    int status = (int)header->value;
    bool exited = WIFEXITED(status);

    audit_write("exit", json_pack("{si si}", "pid", header->pid, exited ? "exit_code" : "signal",
                                  exited ? WEXITSTATUS(status) : WTERMSIG(status)));
}

static void audit_file(const struct oversight_request *header)
{
    bool writes = (header->value & O_ACCMODE) != O_RDONLY || (header->value & O_TRUNC);
    bool refused = header->op == OVERSEE_REFUSED;

    audit_write(refused ? "refusal" : "open",
                json_pack("{ss* si so ss ss*}", "kind", refused ? "open" : NULL, "pid", header->pid,
                          "path", json_from_bytes(gathered.data ?: "", gathered.len), "access",
                          writes ? "write" : "read", "reason",
                          refused ? "it is hidden, read-only or another user's" : NULL));
}

static void audit_limit(const struct oversight_request *header)
{
    static const char *const names[] = {
        [ACCOUNT_MEMORY] = "memory", [ACCOUNT_DISK] = "disk", [ACCOUNT_THREADS] = "pids-limit"};

    if (header->value < ARRAY_SIZE(names))
        audit_write("limit",
                    json_pack("{ss si}", "limit", names[header->value], "pid", header->pid));
}

static void act(struct request *request, const struct oversight_request *header)
{
    struct guest_command command;
    bool parsed = !gathered.failed &&
                  command_parse(&command, gathered.data ?: "", gathered.len, header->value);

    switch (header->op) {
    case OVERSEE_JUDGE:
        request->malformed = header->rule >= options->deny_exec.count + options->ask_exec.count;
        if (!request->malformed)
            link_answer(request, parsed ? exec_rules_judge(header, &command) : -E2BIG);
        break;
    case OVERSEE_WITHDRAW:
        approval_withdraw(&exec_topic, header->id);
        break;
    case OVERSEE_HELD:
        terminal_approver_held(header->id);
        break;
    case OVERSEE_EXEC:
        if (parsed)
            audit_write("exec", command_to_json(&command, header->pid));
        break;
    case OVERSEE_EXIT:
        audit_exit(header);
        break;
    case OVERSEE_OPEN:
    case OVERSEE_REFUSED:
        audit_file(header);
        break;
    case OVERSEE_LIMIT:
        audit_limit(header);
        break;
    }
}

void serve_oversight(struct request *request)
{
    const struct oversight_request *header = request->payload;

    size_t len = request->len - sizeof *header;
    if (gathered.len + len > COMMAND_BYTES_MAX)
        gathered.failed = true;
    else
        text_append(&gathered, header + 1, len);
    if (header->op == OVERSEE_PART)
        return;
    act(request, header);
    text_release(&gathered);
}
