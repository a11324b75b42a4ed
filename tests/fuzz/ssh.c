/* A guest's messages to the SSH agent: none passes but those that list, bind, or are described. */
#include "helpers/ssh/messages.h"
#include "tests/fuzz/world.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len)
{
    struct cursor messages = cursor_over(data, len);
    struct ssh_signature signature;

    if (ssh_describe(messages, &signature))
        return 0;
    while (cursor_left(&messages)) {
        struct cursor message = ssh_string(&messages);
        unsigned type = cursor_u8(&message);

        REQUIRE(!message.failed);
        if (cursor_left(&messages) || type == SSH_AGENTC_EXTENSION)
            REQUIRE(type == SSH_AGENTC_EXTENSION && cursor_be(&message, 4) == 24 &&
                    memcmp(cursor_take(&message, 24), "session-bind@openssh.com", 24) == 0);
        else if (type == SSH_AGENTC_SIGN_REQUEST)
            REQUIRE(signature.fields[SSH_KEY][0] &&
                    !signature.fields[SSH_USER][0] != !signature.fields[SSH_NAMESPACE][0]);
        else
            REQUIRE(type == SSH_AGENTC_REQUEST_IDENTITIES);
    }

    world_begin();
    for (const char *at = ssh_signature_show(&signature); *at; at++)
        REQUIRE(*at >= ' ' && *at <= '~');
    world_forgive_leaks();
    world_end();
    return 0;
}
