/*
 * cordon-ssh: reads what a guest asks of the caller's SSH agent, and passes on what may be asked.
 * It keeps nothing between jobs, and has the agent only for the one that the warden has approved.
 */
#include <errno.h>

#include "base/host/descriptor.h"
#include "helpers/confine/confine.h"
#include "helpers/confine/refuse.h"
#include "helpers/ssh/messages.h"

/* SIGPIPE is blocked, as in the warden. */
static bool transfer(int agent, void *bytes, size_t len, bool writing)
{
    for (ssize_t count; len; len -= count, bytes = (char *)bytes + count)
        if ((count = writing ? write(agent, bytes, len) : read(agent, bytes, len)) <= 0)
            return false;
    return true;
}

/* Returns the length of the last answer, or -errno. */
static long pass(int agent, struct cursor messages, uint8_t answer[MESSAGE_PAYLOAD_MAX])
{
    for (;;) {
        size_t start = messages.pos;
        uint8_t prefix[sizeof(uint32_t)];

        ssh_string(&messages);
        if (!transfer(agent, (void *)(messages.data + start), messages.pos - start, true) ||
            !transfer(agent, prefix, sizeof prefix, false))
            return -EIO;

        struct cursor length = cursor_over(prefix, sizeof prefix);
        size_t len = cursor_be(&length, sizeof prefix);

        if (!len || len > MESSAGE_PAYLOAD_MAX || !transfer(agent, answer, len, false))
            return -EIO;
        if (!cursor_left(&messages))
            return (long)len;
        if (answer[0] != SSH_AGENT_SUCCESS) /* then the host's key is not as it was described */
            return -EIO;
    }
}

static bool do_job(void)
{
    static uint8_t payload[MESSAGE_PAYLOAD_MAX], answer[MESSAGE_PAYLOAD_MAX];
    struct message_header job;
    struct ssh_signature signature;
    AUTO_CLOSE int agent = -1;
    long len = channel_receive(STDIN_FILENO, &job, payload, sizeof payload, &agent, 0);

    if (len < 0)
        return false;

    struct cursor messages = cursor_over(payload, len);

    len = ssh_describe(messages, &signature);
    if (!len && job.type == SSH_PASS)
        len = pass(agent, messages, answer);
    else if (!len && signature.fields[SSH_KEY][0])
        memcpy(answer, &signature, len = sizeof signature);
    return channel_send(STDIN_FILENO, &(struct message_header){JOB_DONE, (int)MIN(len, 0), 0},
                        answer, MAX(len, 0), -1, 0) == 0;
}

int main(void)
{
    int error = confine_to_descriptors(0);

    if (error)
        refuse("it cannot confine itself: %s", strerror(-error));
    while (do_job())
        continue;
    return 0;
}
