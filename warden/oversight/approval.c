#include <stdlib.h>
#include <string.h>

#include "warden/oversight/audit.h"
#include "warden/oversight/oversight.h"
#include "warden/services/plan.h"

#define REMEMBERED_BYTES_MAX (16 * MIB) /* past that, "always" counts once */

const char *const answer_names[] = {
    [ANSWER_NO] = "no", [ANSWER_ONCE] = "once", [ANSWER_ALWAYS] = "always", [ANSWER_NOBODY] = "no"};

static struct list waiting;
static struct list covered; /* by an earlier "always", so they need not wait their turn */
static struct hash_table by_id;
static struct question *posed; /* the first that waits, or NULL */
static size_t remembered_bytes;

static void proceed(struct timer *timer);
static struct timer next_turn = {.fire = proceed};

const struct approver *run_approver(void)
{
    return options->approver       ? command_approver()
           : options_live(options) ? &clients_approver
                                   : &terminal_approver;
}

static bool is_remembered(const struct question *question)
{
    return json_object_get(question->topic->always, question->subject);
}

static void remember(const struct question *question)
{
    if ((remembered_bytes += strlen(question->subject)) > REMEMBERED_BYTES_MAX)
        return;
    question->topic->always = question->topic->always ?: json_object();
    json_object_set_new(question->topic->always, question->subject, json_true());

    list_for_each(other, &waiting, struct question, link) {
        if (is_remembered(other)) {
            list_remove(&other->link);
            list_append(&covered, &other->link);
        }
    }
}

void question_release(struct question *question)
{
    json_decref(question->request);
    free(question->subject);
    free(question->detail);
}

void approval_postpone(void)
{
    if (TAKE(posed))
        run_approver()->withdraw();
    timer_arm(&next_turn, 0);
}

/* The asker hears of it only if it `is_answered`. */
static void conclude(struct question *question, bool is_answered, const char *refusal)
{
    if (question == posed)
        approval_postpone();
    list_remove(&question->link);
    hash_remove(&by_id, &question->by_id);
    question->topic->count--;
    question->topic->bytes -= question->bytes;
    if (is_answered)
        question->topic->answered(question, refusal);
    question_release(question);
    free(question);
}

void approval_answer(enum answer answer)
{
    const struct approver *approver = run_approver();
    struct question *question = posed;

    if (!question)
        return;
    approval_postpone();
    audit_write("approval", json_pack("{ss ss sO}", "answer", answer_names[answer], "by",
                                      answer == ANSWER_NOBODY ? "nobody" : approver->who, "request",
                                      question->request));
    if (answer == ANSWER_ALWAYS)
        remember(question);
    conclude(question, true,
             answer == ANSWER_NO       ? approver->refused
             : answer == ANSWER_NOBODY ? approver->absent
                                       : NULL);
}

static void proceed(struct timer *timer)
{
    for (struct question *question; (question = list_first(&covered, struct question, link));)
        conclude(question, true, NULL);
    if (!posed && (posed = list_first(&waiting, struct question, link)) &&
        run_approver()->pose(posed))
        approval_answer(ANSWER_NOBODY);
}

void approval_ask(const struct question *given)
{
    struct question *question = memcpy(word_alloc(sizeof *given), given, sizeof *given);

    question->topic->count++;
    question->topic->bytes += question->bytes;
    hash_insert(&by_id, &question->by_id, hash_number(question->id));
    list_append(is_remembered(question) ? &covered : &waiting, &question->link);
    timer_arm(&next_turn, 0);
}

void approval_withdraw(const struct topic *topic, uint64_t id)
{
    hash_for_each_match(question, &by_id, hash_number(id), struct question, by_id)
        if (question->topic == topic && question->id == id)
            return conclude(question, false, NULL);
}

/* One that is covered is answered at the loop's next turn, which does no harm. */
void approval_withdraw_all(const struct topic *topic)
{
    list_for_each(question, &waiting, struct question, link)
        if (question->topic == topic)
            conclude(question, false, NULL);
}
