/* The jobs of cordon-ssh. Each comes with the messages of an SSH_SERVE. */
#pragma once

#include "abi/warden/channel.h"
#include "abi/warden/ssh.h"

enum ssh_job {
    /*
     * Replies with a struct ssh_signature if they ask for one, and with nothing if they only list
     * keys or bind a session. Fails with -EBADMSG for other data to sign, -EOPNOTSUPP for another
     * extension, and -EPERM for any other request.
     */
    SSH_DESCRIBE = 1,
    SSH_PASS, /* carries a connection to the agent. Replies with its last answer */
};

#define SSH_FIELD_BYTES 256

enum ssh_field {
    SSH_KEY, /* a fingerprint, as is the host's key */
    SSH_USER,
    SSH_HOST_KEY,         /* only that host accepts the signature; or "unknown" */
    SSH_CLAIMED_HOST_KEY, /* it has signed the session's id, which may be another host's */
    SSH_NAMESPACE,
    SSH_FIELDS
};

/* A login has a user and a host's key, and a signed file or commit a namespace. */
struct ssh_signature {
    char fields[SSH_FIELDS][SSH_FIELD_BYTES];
};

extern const char *const ssh_field_names[SSH_FIELDS];

/* For a question: in printable ASCII, to be freed. It ends each field with a NUL first. */
MUST_CHECK char *ssh_signature_show(struct ssh_signature *signature);
/* Why a request that was described with this status and length is refused, or NULL. */
const char *ssh_refusal(int status, size_t len);
