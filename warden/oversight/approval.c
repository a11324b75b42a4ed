#include "warden/oversight/approval.h"

#include <stdlib.h>
#include <string.h>

#include "base/timer.h"
#include "warden/oversight/audit.h"

#define REMEMBERED_BYTES_MAX (16 * MIB) /* past that, "always" counts once */

const char *const answer_names[] = {
    [ANSWER_NO] = "no", [ANSWER_ONCE] = "once", [ANSWER_ALWAYS] = "always", [ANSWER_NOBODY] = "no"};

static const struct approver *approver;
static struct list waiting;
static struct list covered; /* by an earlier "always", so they need not wait their turn */
static struct question *open_question;
static json_t *remembered; /* a set */
static size_t remembered_bytes;

static void proceed(struct timer *timer);
static struct timer next_turn = {.fire = proceed};

void approval_configure(const struct approver *chosen)
{
    approver = chosen;
}

static bool is_remembered(const struct question *question)
{
    return json_object_get(json_object_get(remembered, question->verb), question->subject);
}

static void remember(const struct question *question)
{
    if ((remembered_bytes += strlen(question->subject)) > REMEMBERED_BYTES_MAX)
        return;
    remembered = remembered ?: json_object();
    if (!json_object_get(remembered, question->verb))
        json_object_set_new(remembered, question->verb, json_object());
    json_object_set_new(json_object_get(remembered, question->verb), question->subject,
                        json_true());

    list_for_each(other, &waiting, struct question, link) {
        if (is_remembered(other)) {
            list_remove(&other->link);
            list_append(&covered, &other->link);
        }
    }
}

static void take_answer(enum answer answer)
{
    struct question *question = TAKE(open_question);
    const char *refusal = NULL;

    audit_write("approval", json_pack("{ss ss sO}", "answer", answer_names[answer], "by",
                                      answer == ANSWER_NOBODY ? "nobody" : approver->who, "request",
                                      question->request));
    if (answer == ANSWER_ALWAYS)
        remember(question);
    else if (answer != ANSWER_ONCE)
        refusal = answer == ANSWER_NO ? approver->refused : approver->absent;
    timer_arm(&next_turn, 0);
    question->answered(question, refusal);
}

static void proceed(struct timer *timer)
{
    for (struct question *question; (question = list_first(&covered, struct question, link));) {
        list_remove(&question->link);
        question->answered(question, NULL);
    }
    if (open_question || !(open_question = list_first(&waiting, struct question, link)))
        return;
    list_remove(&open_question->link);
    if (approver->pose(open_question, take_answer))
        take_answer(ANSWER_NOBODY);
}

void approval_ask(struct question *question)
{
    list_append(is_remembered(question) ? &covered : &waiting, &question->link);
    timer_arm(&next_turn, 0);
}

void approval_withdraw(struct question *question)
{
    list_remove(&question->link);
    if (question != open_question)
        return;
    approval_finish();
    timer_arm(&next_turn, 0);
}

void approval_postpone(void)
{
    struct question *question = open_question;

    if (question) {
        approval_withdraw(question);
        list_prepend(&waiting, &question->link);
    }
}

void approval_overrule(enum answer answer)
{
    if (open_question) {
        approver->withdraw();
        take_answer(answer);
    }
}

void approval_finish(void)
{
    if (TAKE(open_question))
        approver->withdraw();
}
