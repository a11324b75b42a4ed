/*
 * The formats are those of RFC 4252 and of OpenSSH's PROTOCOL, PROTOCOL.agent and PROTOCOL.sshsig.
 * An agent signs any bytes, so only what can be described to the user is passed. Each message must
 * be read to its last byte, so that it has no second meaning.
 */
#include "helpers/ssh/messages.h"

#include <errno.h>
#include <nettle/base64.h>
#include <nettle/sha2.h>
#include <stdio.h>

#define BINDS_MAX                16 /* as in ssh-agent */
#define SSH_MSG_USERAUTH_REQUEST 50
#define SSHSIG_MAGIC             "SSHSIG"

/* The agent checks that this key signed this id. Whoever has a key can sign any session's. */
struct session {
    struct cursor host_key, id;
};

struct cursor ssh_string(struct cursor *from)
{
    return cursor_split(from, cursor_be(from, sizeof(uint32_t)));
}

static bool is_read(const struct cursor *cursor)
{
    return !cursor->failed && !cursor_left(cursor);
}

static bool same(struct cursor a, struct cursor b)
{
    return a.len && a.len == b.len && memcmp(a.data, b.data, a.len) == 0;
}

static bool is(struct cursor string, const char *text)
{
    return same(string, cursor_over(text, strlen(text)));
}

static bool copy_text(struct cursor string, char out[SSH_FIELD_BYTES])
{
    return string.len && string.len < SSH_FIELD_BYTES && !memchr(string.data, '\0', string.len) &&
           cursor_copy(&string, out, string.len);
}

/* A certificate goes by the key in it, whose parts follow a nonce. */
static void hash_key(struct sha256_ctx *hash, struct cursor key)
{
    static const struct {
        const char *base, *domain;
        int parts;
    } types[] = {
        {"ssh-ed25519", "", 1},
        {"ssh-rsa", "", 2},
        {"ssh-dss", "", 4},
        {"ecdsa-sha2-nistp256", "", 2},
        {"ecdsa-sha2-nistp384", "", 2},
        {"ecdsa-sha2-nistp521", "", 2},
        {"sk-ssh-ed25519", "@openssh.com", 2},
        {"sk-ecdsa-sha2-nistp256", "@openssh.com", 3},
    };
    struct cursor rest = key, type = ssh_string(&rest);
    char name[SSH_FIELD_BYTES];

    ssh_string(&rest);
    for (size_t i = 0, start = rest.pos; i < ARRAY_SIZE(types); i++) {
        sprintf(name, "%s-cert-v01@openssh.com", types[i].base);
        if (!is(type, name))
            continue;
        for (int part = 0; part < types[i].parts; part++)
            ssh_string(&rest);

        int len = sprintf(name, "%s%s", types[i].base, types[i].domain);

        sha256_update(hash, sizeof(uint32_t), (uint8_t[]){0, 0, 0, len});
        sha256_update(hash, len, (uint8_t *)name);
        key = cursor_over(key.data + start, rest.pos - start);
        break;
    }
    sha256_update(hash, key.len, key.data);
}

/* As ssh-keygen -l shows it. */
static bool fingerprint(struct cursor key, char out[SSH_FIELD_BYTES])
{
    uint8_t digest[SHA256_DIGEST_SIZE];
    struct sha256_ctx hash;

    if (!key.len)
        return false;
    sha256_init(&hash);
    hash_key(&hash, key);
    sha256_digest(&hash, sizeof digest, digest);
    base64_encode_raw(stpcpy(out, "SHA256:"), sizeof digest, digest);
    *strchr(out, '=') = '\0';
    return true;
}

static bool read_login(struct cursor data, const struct session *bound, struct ssh_signature *out)
{
    struct cursor id = ssh_string(&data);
    unsigned type = cursor_u8(&data);
    struct cursor user = ssh_string(&data), service = ssh_string(&data), method = ssh_string(&data);
    bool names_host = is(method, "publickey-hostbound-v00@openssh.com");
    bool is_signed = cursor_u8(&data) == 1;

    ssh_string(&data); /* the algorithm */
    ssh_string(&data); /* the key */
    if (names_host ? !fingerprint(ssh_string(&data), out->fields[SSH_HOST_KEY])
                   : !is(method, "publickey"))
        return false;
    if (!names_host)
        strcpy(out->fields[SSH_HOST_KEY], "unknown");
    if (!names_host && same(id, bound->id))
        fingerprint(bound->host_key, out->fields[SSH_CLAIMED_HOST_KEY]);
    return is_read(&data) && type == SSH_MSG_USERAUTH_REQUEST && is_signed &&
           is(service, "ssh-connection") && copy_text(user, out->fields[SSH_USER]);
}

/* After its magic. */
static bool read_sshsig(struct cursor data, struct ssh_signature *out)
{
    struct cursor namespace = ssh_string(&data);

    ssh_string(&data); /* reserved */
    ssh_string(&data); /* the hash's name */
    ssh_string(&data); /* the hash */
    return is_read(&data) && copy_text(namespace, out->fields[SSH_NAMESPACE]);
}

static int read_sign_request(struct cursor message, const struct session *bound,
                             struct ssh_signature *out)
{
    struct cursor key = ssh_string(&message), data = ssh_string(&message), sshsig = data;

    cursor_take(&message, sizeof(uint32_t)); /* flags, which choose RSA's hash */
    if (!is_read(&message) || !fingerprint(key, out->fields[SSH_KEY]))
        return -EBADMSG;
    if (is(cursor_split(&sshsig, strlen(SSHSIG_MAGIC)), SSHSIG_MAGIC))
        return read_sshsig(sshsig, out) ? 0 : -EBADMSG;
    return read_login(data, bound, out) ? 0 : -EBADMSG;
}

static int read_extension(struct cursor message, struct session *bound)
{
    if (!is(ssh_string(&message), "session-bind@openssh.com"))
        return -EOPNOTSUPP;
    bound->host_key = ssh_string(&message);
    bound->id = ssh_string(&message);
    ssh_string(&message); /* the host's signature */
    cursor_u8(&message);  /* whether the agent is forwarded there */
    return is_read(&message) ? 0 : -EPERM;
}

int ssh_describe(struct cursor messages, struct ssh_signature *out)
{
    struct session bound = {0};

    *out = (struct ssh_signature){0};
    for (int binds = 0; binds <= BINDS_MAX; binds++) {
        struct cursor message = ssh_string(&messages);
        unsigned type = cursor_u8(&message);
        bool is_last = is_read(&messages);

        if (is_last && type == SSH_AGENTC_SIGN_REQUEST)
            return read_sign_request(message, &bound, out);
        if (is_last && type == SSH_AGENTC_REQUEST_IDENTITIES && is_read(&message))
            return 0;

        int error = type == SSH_AGENTC_EXTENSION ? read_extension(message, &bound) : -EPERM;

        if (error || is_last)
            return error;
    }
    return -EPERM;
}
