/* The variables that name trust stores. They are judged at each exec, whoever has set or cleared
 * them. */
#include <errno.h>
#include <string.h>

#include "sentry/trust/stores.h"
#include "vfs/core/name_cache.h"
#include "vfs/core/path.h"

/* node, Bun, Deno and uv are larger than this, under any name, and have the public roots built in.
 */
#define OWN_ROOTS_MIN (16 * MIB)

static const char *const naming_stores[] = {
    "SSL_CERT_FILE",
    "NODE_EXTRA_CA_CERTS",
    "CURL_CA_BUNDLE",
    "REQUESTS_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "PIP_CERT",
    "AWS_CA_BUNDLE",
    "CARGO_HTTP_CAINFO",
    "DENO_CERT",
    "NIX_SSL_CERT_FILE",
    "npm_config_cafile",
    "NPM_CONFIG_CAFILE",
    "CONDA_SSL_VERIFY",
    "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
    "CODEX_CA_CERTIFICATE",
};

static char *find_variable(const struct text *envp, const char *name)
{
    size_t len = strlen(name);

    for (size_t at = 0; at < envp->len; at += strlen(envp->data + at) + 1)
        if (strncmp(envp->data + at, name, len) == 0 && envp->data[at + len] == '=')
            return envp->data + at;
    return NULL;
}

/* Replaces any value that it has. */
static void set_variable(struct text *envp, const char *name, const char *value)
{
    char *variable = find_variable(envp, name);

    if (variable) {
        size_t size = strlen(variable) + 1;

        envp->len -= size;
        memmove(variable, variable + size, envp->data + envp->len - variable + 1);
    }
    text_printf(envp, "%s=", name);
    text_append_string(envp, value);
}

/* An empty value is as good as none. */
static void supply_variable(struct text *envp, const char *name, const char *value)
{
    const char *variable = find_variable(envp, name);

    if (!variable || !variable[strlen(name) + 1])
        set_variable(envp, name, value);
}

/* A program with its own TLS reads a store just as it reads any file, so it is given two names. */
static int heed_variable(struct text *envp, const char *name, bool has_own_tls)
{
    const char *variable = find_variable(envp, name);
    AUTO_PATH struct path found = {0};
    int error = variable ? path_lookup(FROM_CWD, variable + strlen(name) + 1, 0, &found) : -ENOENT;
    char alias[PATH_MAX];

    if (error)
        return call_is_wait(error) ? error : 0;
    store_remember(found);
    if (has_own_tls && store_alias(found, alias))
        set_variable(envp, name, alias);
    return 0;
}

int trust_on_exec(const struct task *t, const struct file *program, struct text *envp)
{
    bool is_first = !t->host; /* it has no parent to inherit from */
    bool has_own_roots = file_inode(program)->size >= (off_t)OWN_ROOTS_MIN;
    bool is_node = strcmp(program->dentry->name, "node") == 0;

    for (size_t i = 0; i < ARRAY_SIZE(naming_stores); i++) {
        int error = heed_variable(envp, naming_stores[i], has_own_roots || is_node);

        if (error)
            return error;
    }
    if (is_first || has_own_roots || is_node)
        supply_variable(envp, "NODE_EXTRA_CA_CERTS", AUTHORITY_PATH);
    if (has_own_roots || (is_first && system_bundle_is_spare))
        supply_variable(envp, "SSL_CERT_FILE", system_bundle);
    if (has_own_roots)
        supply_variable(envp, "DENO_CERT", AUTHORITY_PATH);
    return envp->failed ? -ENOMEM : 0;
}
