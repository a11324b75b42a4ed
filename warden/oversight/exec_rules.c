/* --deny-exec and --ask-exec. A question's detail is its command with only the program's last name.
 */
#include <errno.h>
#include <stdlib.h>

#include "base/host/message.h"
#include "warden/limits/report.h"
#include "warden/oversight/audit.h"
#include "warden/oversight/oversight.h"
#include "warden/services/plan.h"

#define NOTICES_MAX    50
#define QUESTIONS_MAX  4096
#define HELD_BYTES_MAX (16 * MIB) /* in the lines of all open questions */
#define ARGUMENT_BYTES 64         /* what jansson spends on each, however short */
#define SEARCH_TIME    SECOND

/* Refused in one directory, a search of PATH tries the next, where /bin is often /usr/bin again. */
static struct {
    json_int_t pid;
    char *line;
    nanos until;
} last_refusal;

/* As a shell would take it, in printable ASCII, with `name` first. `directory` may be NULL. */
static char *show(const struct guest_command *command, const char *name, const char *directory)
{
    /* A byte takes four at most, and so do a word's quotes and space, which its NUL pays for. */
    size_t len = strlen(name) + (command->end - command->called) + strlen(command->directory);
    char *line = word_alloc(4 * (len + sizeof " (in )")), *at = shell_quote(line, name);

    for (const char *word = command_next(command->called); word < command->end;
         word = command_next(word))
        at = shell_quote(stpcpy(at, " "), word);
    if (directory)
        stpcpy(shell_quote(stpcpy(at, " (in "), directory), ")");
    return line;
}

json_t *command_to_json(const struct guest_command *command, int pid)
{
    json_t *argv = json_array();

    for (const char *word = command->called; word < command->end; word = command_next(word))
        json_array_append_new(argv, json_from_text(word));
    return json_pack("{si so so so so}", "pid", pid, "path", json_from_text(command->path),
                     "program", json_from_text(command->program), "argv", argv, "cwd",
                     json_from_text(command->directory));
}

static void refuse(struct question *question, const char *reason)
{
    static unsigned notices;
    char *line = TAKE(question->detail);

    audit_refusal(json_copy(question->request), reason);
    report_denied("exec %.200s", line);
    if (++notices <= NOTICES_MAX)
        notice("refused to run %.200s%s: %s", line, strlen(line) > 200 ? "..." : "", reason);
    if (notices == NOTICES_MAX)
        notice("further refused commands are not shown; --audit lists them");

    free(last_refusal.line);
    last_refusal.pid = json_integer_value(json_object_get(question->request, "pid"));
    last_refusal.line = line;
    last_refusal.until = time_now() + SEARCH_TIME;
}

/* The notice comes before whatever the guest has to say of it. */
static void answered(struct question *question, const char *refusal)
{
    uint32_t news = OVERSIGHT_ANSWER;

    if (refusal)
        refuse(question, refusal);
    link_event(EVENT_OVERSIGHT, question->id, refusal ? -EACCES : 0, &news, sizeof news, -1);
}

struct topic exec_topic = {"run", .answered = answered};

int exec_rules_judge(const struct oversight_request *header, const struct guest_command *command)
{
    size_t denials = options->deny_exec.count;
    const char *denial = header->rule < denials ? options->deny_exec.items[header->rule] : NULL;
    const char *rule = denial ?: options->ask_exec.items[header->rule - denials];
    struct question question = {
        &exec_topic, header->id, .subject = show(command, command->path, command->directory),
        .request = json_pack("{ss so}", "kind", "exec", "rule", json_from_text(rule)),
        .detail = show(command, basename(command->path), NULL)};
    char reason[512] = "too much is waiting for an answer";

    json_object_update_new(question.request, command_to_json(command, header->pid));
    question.bytes = strlen(question.subject) +
                     ARGUMENT_BYTES * json_array_size(json_object_get(question.request, "argv"));

    bool is_repeat = last_refusal.pid == header->pid && time_now() < last_refusal.until &&
                     strcmp(last_refusal.line, question.detail) == 0;

    if (!is_repeat && !denial && exec_topic.count < QUESTIONS_MAX &&
        exec_topic.bytes + question.bytes <= HELD_BYTES_MAX) {
        approval_ask(&question);
        return -EINPROGRESS;
    }
    if (denial)
        snprintf(reason, sizeof reason, "--deny-exec '%s' forbids it", denial);
    if (!is_repeat)
        refuse(&question, reason);
    question_release(&question);
    return -EACCES;
}
