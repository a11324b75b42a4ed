#include "warden/oversight/exec_rules.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/host/message.h"
#include "warden/limits/report.h"
#include "warden/oversight/approval.h"
#include "warden/oversight/audit.h"
#include "warden/services/link.h"

#define NOTICES_MAX    50
#define QUESTIONS_MAX  4096
#define HELD_BYTES_MAX (16 * MIB) /* in the lines of all open questions */
#define ARGUMENT_BYTES 64         /* what jansson spends on each, however short */
#define SEARCH_TIME    SECOND

/* An execve that a rule has matched. */
struct attempt {
    struct question question;
    struct list link; /* on `asking` */
    uint64_t id;
    pid_t pid;
    char *line;       /* with its path and its directory */
    char *short_line; /* with only the program's last name */
    size_t bytes;
};

static struct list asking;
static size_t asking_count, asking_bytes;

/* Refused in one directory, a search of PATH tries the next, where /bin is often /usr/bin again. */
static struct {
    pid_t pid;
    char *short_line;
    nanos until;
} last_refusal;

static void attempt_free(struct attempt *attempt)
{
    if (list_linked(&attempt->link)) {
        asking_count--;
        asking_bytes -= attempt->bytes;
    }
    list_remove(&attempt->link);
    approval_withdraw(&attempt->question);
    json_decref(attempt->question.request);
    free(attempt->line);
    free(attempt->short_line);
    free(attempt);
}

/* Frees the attempt. */
static int refuse(struct attempt *attempt, const char *reason)
{
    static unsigned notices;
    json_t *fields = json_copy(attempt->question.request);

    json_object_set_new(fields, "reason", json_from_text(reason));
    audit_write("refusal", fields);
    report_denied("exec %.200s", attempt->short_line);
    if (++notices <= NOTICES_MAX)
        notice("refused to run %.200s%s: %s", attempt->short_line,
               strlen(attempt->short_line) > 200 ? "..." : "", reason);
    if (notices == NOTICES_MAX)
        notice("further refused commands are not shown; --audit lists them");

    free(last_refusal.short_line);
    last_refusal.pid = attempt->pid;
    last_refusal.short_line = TAKE(attempt->short_line);
    last_refusal.until = time_now() + SEARCH_TIME;
    attempt_free(attempt);
    return -EACCES;
}

static void answered(struct question *question, const char *refusal)
{
    struct attempt *attempt = container_of(question, struct attempt, question);
    uint32_t news = OVERSIGHT_ANSWER;
    uint64_t id = attempt->id;

    /* The notice comes before whatever the guest has to say of it. */
    if (refusal)
        refuse(attempt, refusal);
    else
        attempt_free(attempt);
    link_event(EVENT_OVERSIGHT, id, refusal ? -EACCES : 0, &news, sizeof news, -1);
}

static struct attempt *attempt_new(const struct oversight_request *header,
                                   const struct guest_command *command, const char *rule)
{
    struct attempt *attempt = (struct attempt *)word_alloc(sizeof *attempt);
    json_t *request = json_pack("{ss so}", "kind", "exec", "rule", json_from_text(rule));
    char *line = command_show_in_full(command);

    json_object_update_new(request, command_to_json(command, header->pid));
    *attempt = (struct attempt){
        .question = {.verb = "run", .subject = line, .request = request, .answered = answered},
        .id = header->id,
        .pid = header->pid,
        .line = line,
        .short_line = command_show(command, basename(command->path)),
        .bytes = strlen(line) + ARGUMENT_BYTES * json_array_size(json_object_get(request, "argv")),
    };
    return attempt;
}

int exec_rules_judge(const struct options *options, const struct oversight_request *header,
                     const struct guest_command *command)
{
    size_t denials = options->deny_exec.count;
    const char *denial = header->rule < denials ? options->deny_exec.items[header->rule] : NULL;
    const char *rule = denial ?: options->ask_exec.items[header->rule - denials];
    struct attempt *attempt = attempt_new(header, command, rule);
    if (last_refusal.pid == attempt->pid && time_now() < last_refusal.until &&
        strcmp(last_refusal.short_line, attempt->short_line) == 0) {
        attempt_free(attempt);
        return -EACCES;
    }
    if (denial) {
        char reason[512];
        snprintf(reason, sizeof reason, "--deny-exec '%s' forbids it", denial);
        return refuse(attempt, reason);
    }
    if (asking_count == QUESTIONS_MAX || asking_bytes + attempt->bytes > HELD_BYTES_MAX)
        return refuse(attempt, "too much is waiting for an answer");

    list_append(&asking, &attempt->link);
    asking_count++;
    asking_bytes += attempt->bytes;
    approval_ask(&attempt->question);
    return -EINPROGRESS;
}

void exec_rules_withdraw(uint64_t id)
{
    list_for_each(attempt, &asking, struct attempt, link)
        if (attempt->id == id)
            attempt_free(attempt);
}
