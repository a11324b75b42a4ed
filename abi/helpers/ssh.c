#include "abi/helpers/ssh.h"

#include <errno.h>
#include <stdio.h>

#include "base/host/words.h"

const char *const ssh_field_names[SSH_FIELDS] = {"key", "user", "host_key", "claimed_host_key",
                                                 "namespace"};

char *ssh_signature_show(struct ssh_signature *signature)
{
    char *text = word_alloc_zeroed(5 * sizeof *signature), *end = text;

    for (size_t i = 0; i < SSH_FIELDS; i++) {
        signature->fields[i][SSH_FIELD_BYTES - 1] = '\0';
        if (signature->fields[i][0])
            end = shell_quote(end + sprintf(end, "%s%s ", i ? ", " : "", ssh_field_names[i]),
                              signature->fields[i]);
    }
    return text;
}

const char *ssh_refusal(int status, size_t len)
{
    if (status == -EPERM || status == -EOPNOTSUPP)
        return "it may only list keys and sign";
    if (status == -EBADMSG)
        return "it may only sign for a login, or for ssh-keygen -Y";
    return status || (len && len != sizeof(struct ssh_signature)) ? "cordon-ssh failed" : NULL;
}
