/* --ssh-agent. cordon-ssh says what a request is; once that is approved, it is given the agent. */
#include <errno.h>
#include <string.h>

#include "abi/helpers/ssh.h"
#include "base/host/descriptor.h"
#include "base/host/message.h"
#include "warden/oversight/audit.h"
#include "warden/oversight/oversight.h"
#include "warden/services/plan.h"
#include "warden/services/worker.h"

static struct worker worker = {.helper.args = (const char *[]){"cordon-ssh", NULL}, .error = -EIO};
static struct job job; /* of the open request, while it has a payload */
static bool withdrawn;

/* With no `reply`, it is refused. */
static void finish(const struct job *done, const struct request *reply)
{
    reply = reply ?: &(struct request){.status = -EACCES};
    link_reply(&job.asker, reply->status, reply->payload, reply->len, -1);
    free((void *)TAKE(job.payload));
}

static void pass(struct question *question, const char *refusal)
{
    static const char *told;

    if (refusal)
        audit_refusal(json_copy(question->request), refusal);
    else if (question->subject && json_object_del(question->request, "kind") == 0)
        audit_write("sign", json_copy(question->request));
    if (refusal && told != refusal)
        notice("refused a request to the SSH agent: %s", told = refusal);
    if (refusal || audit_has_failed())
        return finish(NULL, NULL);
    worker_submit(&worker, (struct job){SSH_PASS, .fd = unix_stream_to(plan.ssh_agent),
                                        .payload = job.payload, .len = job.len, .done = finish});
}

static struct topic topic = {"sign with", .answered = pass};

static void described(const struct job *done, const struct request *reply)
{
    if (withdrawn || reply->status == -EOPNOTSUPP) /* clients try extensions, and do without */
        return finish(NULL, NULL);

    const char *refusal = ssh_refusal(reply->status, reply->len);
    struct question question = {&topic, .request = json_pack("{ss}", "kind", "sign")};
    struct ssh_signature asked = {0};

    if (!refusal && reply->len)
        question.subject = ssh_signature_show(memcpy(&asked, reply->payload, sizeof asked));
    for (size_t i = 0; i < SSH_FIELDS; i++)
        if (asked.fields[i][0])
            json_object_set_new(question.request, ssh_field_names[i],
                                json_from_text(asked.fields[i]));
    if (question.subject && options->ask_ssh)
        return approval_ask(&question);
    pass(&question, refusal);
    question_release(&question);
}

void serve_ssh(struct request *request)
{
    const uint32_t *operation = request->payload;

    if ((withdrawn = *operation == SSH_WITHDRAW) && topic.count) {
        approval_withdraw(&topic, 0);
        finish(NULL, NULL);
    }
    if (withdrawn || (request->malformed = job.payload))
        return;
    job =
        (struct job){SSH_DESCRIBE, .fd = worker.runs || worker_start(&worker, -1) ? -1 : -EIO,
                     .len = request->len - sizeof *operation, .done = described, .asker = *request};
    job.payload = memcpy(word_alloc(job.len + 1), operation + 1, job.len);
    worker_submit(&worker, job);
}
