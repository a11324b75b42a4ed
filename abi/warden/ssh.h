/*
 * REQUEST_SSH: a guest's messages to the caller's SSH agent. The warden takes one at a time.
 *
 * Each request gets a connection of its own to the agent. So what an earlier message did to the
 * guest's connection must be done again: the request comes after the session-binds that succeeded.
 */
#pragma once

#include "abi/warden/link.h"

#define SSH_AGENT_PATH "/dev/ssh-agent"

enum ssh_operation {
    SSH_SERVE,    /* the agent's messages follow, each after its length. Replies with the last's */
    SSH_WITHDRAW, /* the guest has gone. This has no reply, but the open request gets one */
};

#define SSH_MESSAGES_MAX (MESSAGE_PAYLOAD_MAX - sizeof(uint32_t)) /* bytes */

/* A message's first byte. */
enum {
    SSH_AGENT_FAILURE = 5,
    SSH_AGENT_SUCCESS = 6,
    SSH_AGENTC_REQUEST_IDENTITIES = 11,
    SSH_AGENTC_SIGN_REQUEST = 13,
    SSH_AGENTC_EXTENSION = 27,
};
