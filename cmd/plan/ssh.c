/* --ssh-agent: where the caller's is. */
#include <errno.h>

#include "base/host/descriptor.h"
#include "base/host/message.h"
#include "cmd/plan/plan.h"

int plan_ssh_agent(struct plan *plan)
{
    const char *path = getenv("SSH_AUTH_SOCK") ?: "";

    if (!plan->options->ssh_agent && plan->options->ask_ssh)
        return complain(-EINVAL, "--ask-ssh needs --ssh-agent");
    if (!plan->options->ssh_agent)
        return 0;
    if (!*path)
        return complain(-ENOENT, "--ssh-agent: SSH_AUTH_SOCK is not set; is an agent running?");

    AUTO_CLOSE int agent = unix_stream_to(plan->ssh_agent = path);

    return agent < 0 ? complain_errno(agent, "--ssh-agent: SSH_AUTH_SOCK %s", path) : 0;
}
