/* A live sandbox has no terminal. Its questions and notices go to the clients that have one. */
#include <errno.h>
#include <string.h>

#include "base/host/message.h"
#include "warden/oversight/oversight.h"
#include "warden/oversight/prompt.h"

#define UNREAD_MAX (4 * MIB) /* a client that is further behind is dropped */

static const struct question *open_question;
static int64_t number; /* of the latest question */
static size_t attending;

static void client_left(struct connection *connection)
{
    connection->abandoned = NULL;
    if (!--attending && open_question)
        approval_answer(ANSWER_NOBODY);
}

static void compose_state(struct text *reply)
{
    if (!open_question)
        return;
    fields_add_number(reply, "question", number);
    fields_add(reply, "verb", open_question->topic->verb);
    text_printf(reply, "subject=%.*s%c", (int)PROMPT_SUBJECT_MAX, open_question->subject, '\0');
    fields_add_number(reply, "length", (int64_t)strlen(open_question->subject));
}

/* Of a notice's line, or with NULL of which question is open. */
static void tell_all(const char *line)
{
    list_for_each(connection, &connections, struct connection, link) {
        if (connection->abandoned != client_left)
            continue;
        if (line)
            text_printf(&connection->reply, "notice=%.*s%c", (int)strlen(line) - 1, line, '\0');
        else
            compose_state(&connection->reply);
        connection->reply.failed |= connection->output.len > UNREAD_MAX;
        connection_reply_interim(connection);
    }
}

static bool copy_notice(const char *line, bool is_notice)
{
    if (is_notice)
        tell_all(line);
    return false;
}

static int pose(const struct question *question)
{
    if (!attending)
        return -ENOTTY;
    open_question = question;
    number++;
    tell_all(NULL);
    return 0;
}

static void withdraw(void)
{
    open_question = NULL;
    tell_all(NULL);
}

const struct approver clients_approver = {"user", "you said no", NOBODY_TO_ASK, pose, withdraw};

void clients_serve_attend(struct connection *connection)
{
    attending++;
    connection->abandoned = client_left;
    messaging.divert = copy_notice;
    compose_state(&connection->reply);
    connection_reply_interim(connection);
}

void clients_serve_answer(struct connection *connection)
{
    const char *said = fields_get(connection->request, "answer") ?: "";
    enum answer answer = ANSWER_NO;

    while (answer < ANSWER_NOBODY && strcmp(said, answer_names[answer]) != 0)
        answer++;
    if (answer == ANSWER_NOBODY) {
        connection_fail(connection, -EINVAL, "an answer is once, always or no");
    } else if (!open_question || fields_number(connection->request, "question", 0) != number) {
        connection_fail(connection, -ESTALE, "that question is not open");
    } else {
        approval_answer(answer);
        connection_reply(connection);
    }
}
