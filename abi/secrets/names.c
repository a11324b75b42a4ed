/*
 * One table of globs, in which the first that matches decides. What it says is then tempered by
 * where the file is: packages ship keys for their tests, and a branch may be called "prod.env".
 */
#include "abi/secrets/names.h"

#include <limits.h>
#include <string.h>

enum name_kind {
    NAME_ORDINARY,
    NAME_CREDENTIAL, /* a file or a directory */

    NAME_TEMPLATE,
    NAME_SOURCE,
    NAME_SECRET,
    NAME_SUSPECT,
    NAME_SETTINGS,
    NAME_GIT_CONFIG,
    NAME_GIT_LOG,

    NAME_FIRST_OF_DIRECTORY,
    NAME_PACKAGES = NAME_FIRST_OF_DIRECTORY,
    NAME_VENDORED, /* mostly packages, but anything may be put there */
    NAME_FIXTURES,
    NAME_OWN, /* where people keep their own work among the system's */
    NAME_GIT,
    NAME_GIT_STORE,
    NAME_GIT_LOGS,
};

#define NAMES(kind, ...)                                                                           \
    {                                                                                              \
        kind, (const char *const[]){__VA_ARGS__},                                                  \
            sizeof((const char *const[]){__VA_ARGS__}) / sizeof(char *)                            \
    }

static const struct rule {
    enum name_kind kind;
    const char *const *globs;
    size_t count;
} rules[] = {
    NAMES(NAME_CREDENTIAL, ".ssh", ".gnupg", ".aws", ".azure", ".kube", ".oci", ".password-store",
          ".config/gcloud", ".config/gh", ".config/glab-cli", ".config/hub", ".config/doctl",
          ".config/op", ".config/github-copilot", ".config/sops", ".config/stripe", ".config/helm",
          ".config/configstore", ".config/netlify", ".wrangler/config", ".local/share/keyrings",
          ".subversion/auth", ".pki/nssdb", ".mozilla", ".config/chromium", ".config/google-chrome",
          ".config/rclone", ".config/hcloud", ".config/argocd", ".config/ngrok", ".config/tea",
          ".config/anthropic", ".config/openai", ".minikube", ".lpass", ".mcp-auth", ".secrets",
          "*.cordon-home"),

    /* `-v ~/.aws` asks for just this. */
    NAMES(NAME_TEMPLATE, ".aws/credentials"),
    NAMES(NAME_TEMPLATE, "*.example", "*.sample", "*.template", "*.dist", "*.tmpl", "*.tpl",
          "*.pub", ".env[-_]example", ".env[-_]sample", ".env[-_]template", "*example.env",
          "*sample.env", "*template.env", "go.env", "*example.tfvars", "*truststore.jks",
          "*truststore.p12", "cacerts.*"),
    /* Files only: a directory named .env is a Python environment. */
    NAMES(NAME_SECRET, ".env", ".env.*"),
    NAMES(NAME_SOURCE, "*.c", "*.h", "*.s", "*.cc", "*.[ch]pp", "*.cs", "*.go", "*.rs", "*.java",
          "*.kt", "*.swift", "*.py", "*.pyc", "*.pyi", "*.rb", "*.php", "*.pl", "*.pm", "*.[jt]s",
          "*.[jt]sx", "*.[cm][jt]s", "*.ex", "*.exs", "*.dart", "*.md", "*.rst", "*.html", "*.map",
          "*.a", "*.o", "*.so"),
    NAMES(NAME_SECRET, ".env[-_]*", ".envrc", ".envrc.*", "*.env", "*.env.local", ".flaskenv",
          ".dev.vars", ".dev.vars.*", ".Renviron", "*.secret", "*.secrets", "secrets.toml",
          "secrets.json", "secrets.y*ml", "local.settings.json"),
    /* Keys and stores of them. */
    NAMES(NAME_SECRET, "id_rsa*", "id_dsa*", "id_ecdsa*", "id_ed25519*", "ssh_host_*_key", "*.p12",
          "*.pfx", "*.ppk", "*.jks", "*.jceks", "*.keystore", "*.kdbx", "*.keytab", "*.keychain-db",
          "secring.*", "master.key"),
    NAMES(NAME_SUSPECT, "*.key", "*.pem", "*.p8", "*.pk8"),
    /* State, which holds what was deployed. */
    NAMES(NAME_SECRET, "*.tfstate", "*.tfstate.*.backup", "*.tfvars", "*.tfvars.json", "kubeconfig",
          "kubeconfig.y*ml", "*.kubeconfig"),
    NAMES(NAME_SECRET, ".*_history", ".*-history", ".history", ".histfile", ".zhistory",
          ".Rhistory", ".dbshell", ".viminfo", ".lesshst", ".aider.input.history", "fish_history"),
    /* Where tools keep a login. */
    NAMES(NAME_SECRET, ".netrc", "_netrc", ".authinfo", ".npmrc", ".yarnrc.yml", ".pypirc",
          ".pgpass", ".pg_service.conf", ".my.cnf", ".mylogin.cnf", ".s3cfg", ".boto",
          ".passwd-s3fs", ".git-credentials", ".htpasswd", ".vault-token", ".vault[-_]pass*",
          ".terraformrc", ".dockercfg", ".docker/config.json", ".databrickscfg", ".sentryclirc",
          ".msmtprc", ".smbcredentials", ".Xauthority", ".erlang.cookie", ".bundle/config",
          ".m2/settings.xml", ".m2/settings-security.xml", ".gradle/gradle.properties",
          ".cargo/credentials*", ".composer/auth.json", "composer/auth.json",
          "containers/auth.json", "pypoetry/auth.toml", "rclone.conf", ".rclone.conf",
          ".fly/config.yml", ".kaggle/kaggle.json", "com.vercel.cli/auth.json", "huggingface/token",
          "huggingface/stored_tokens", ".huggingface/token", "credentials", ".credentials",
          "credentials.json", "credentials.toml", "credentials.y*ml", "credentials.tfrc.json",
          "application_default_credentials.json", "client_secret*.json", "service[-_]account*.json",
          "serviceAccountKey.json", ".token", "token.json", "galaxy_token",
          ".supabase/access-token", ".netlify/config.json", ".railway/config.json",
          ".circleci/cli.yml", ".mc/config.json", ".snowsql/config", ".dbt/profiles.yml",
          "NuGet/NuGet.Config"),
    /* And agents. */
    NAMES(NAME_SECRET, ".credentials.json", ".claude.json", ".codex/auth.json",
          "opencode/auth.json", "oauth_creds.json", ".copilot/config.json", ".aider.conf.yml",
          ".continue/config.*"),
    NAMES(NAME_SETTINGS, "npmrc", ".yarnrc", "pip.conf", ".condarc", ".gemrc", "nuget.config",
          ".curlrc", ".wgetrc", "hgrc", ".hgrc", "condarc", ".mambarc", ".cargo/config*", "uv.toml",
          "mise/config.toml"),
    /* An environment's own variables, and where its packages came from. */
    NAMES(NAME_SETTINGS, "bin/activate", "bin/postactivate", "activate.d/*", "conda-meta/state",
          "conda-meta/history", "pkgs/urls*", ".rbenv/vars", ".rbenv-vars"),
    NAMES(NAME_GIT_CONFIG, "gitconfig", "*.gitconfig", ".gitconfig*", "git/config", ".gitmodules",
          ".lfsconfig"),
    NAMES(NAME_GIT_LOG, "FETCH_HEAD", "COMMIT_EDITMSG"),

    NAMES(NAME_PACKAGES, "node_modules", "bower_components", "site-packages", "dist-packages",
          "vendor/bundle", "gems", "pkg/mod", ".cargo/registry", ".m2/repository", ".gradle/caches",
          ".rustup", ".pnpm-store", ".cache/uv", "share/nodejs"),
    NAMES(NAME_VENDORED, "vendor", "third_party"),
    NAMES(NAME_FIXTURES, "test", "tests", "testdata", "__tests__", "fixtures", "example",
          "examples", "doc", "templates"),
    NAMES(NAME_OWN, "/usr/src", "/usr/local/src", "/home", "/root"),
    NAMES(NAME_GIT, "*.git"),
    NAMES(NAME_GIT_STORE, "objects", "refs"),
    NAMES(NAME_GIT_LOGS, "logs", "remotes", "branches"),
};

/* What editors and people add to the name of a copy. */
static const char *const backup_endings[] = {"~",     "#",     ".bak", ".backup", ".old",
                                             ".orig", ".save", ".swp", ".swo",    " copy"};

static enum name_kind match_rules(const struct shared_path *path, bool is_directory)
{
    /* Of the rules for files, and of those for directories. */
    static struct glob_index indexes[2];
    struct glob_index *index = &indexes[is_directory];
    bool is_new = !index->count;

    for (const struct rule *rule = rules; is_new && rule < rules + ARRAY_SIZE(rules); rule++)
        if (rule->kind == NAME_CREDENTIAL ||
            (rule->kind >= NAME_FIRST_OF_DIRECTORY) == is_directory)
            glob_index_add(index, (struct globs){rule->globs, rule->count}, rule->kind);
    return glob_index_match(index, path);
}

static const char *last_name(const struct shared_path *path)
{
    const char *slash = memrchr(path->text, '/', path->len);

    return slash ? slash + 1 : path->text;
}

static size_t backup_ending_len(const char *name, const char *end)
{
    for (size_t i = 0; i < ARRAY_SIZE(backup_endings); i++) {
        size_t len = strlen(backup_endings[i]);

        if (len < (size_t)(end - name) && (end[-1] | ' ') == backup_endings[i][len - 1] &&
            strncasecmp(end - len, backup_endings[i], len) == 0)
            return len;
    }
    return 0;
}

/* That of the file which this is a backup of: "#name#" and ".name.swp" are both of "name". */
static enum name_kind kind_of_original(const struct shared_path *path)
{
    const char *name = last_name(path), *end = path->text + path->len;
    struct shared_path original = *path;
    char text[2 * PATH_MAX];

    for (size_t len; (len = backup_ending_len(name, end));)
        end -= len;
    original.len = end - path->text;
    if (original.len == path->len || original.len > sizeof text)
        return NAME_ORDINARY;

    enum name_kind kind = match_rules(&original, false);

    if (kind != NAME_ORDINARY || (*name != '#' && *name != '.'))
        return kind;
    memcpy(mempcpy(text, path->text, name - path->text), name + 1, end - name - 1);
    original.text = text;
    original.len--;
    return match_rules(&original, false);
}

static bool is_in_git(enum secrecy parent)
{
    return parent == SECRECY_GIT || parent == SECRECY_GIT_STORE || parent == SECRECY_GIT_LOGS;
}

static enum secrecy of_directory(enum secrecy parent, enum name_kind kind)
{
    switch (kind) {
    case NAME_CREDENTIAL:
        return is_in_git(parent) ? parent : SECRECY_HIDDEN;
    case NAME_PACKAGES:
        return is_in_git(parent) ? parent : SECRECY_INSTALLED;
    case NAME_VENDORED:
        return parent == SECRECY_NONE ? SECRECY_SYSTEM : parent;
    case NAME_FIXTURES:
        return parent == SECRECY_SYSTEM      ? SECRECY_INSTALLED
               : parent == SECRECY_INSTALLED ? SECRECY_PUBLIC
                                             : parent;
    case NAME_OWN:
        return parent == SECRECY_SYSTEM ? SECRECY_NONE : parent;
    case NAME_GIT:
        return is_in_git(parent) ? parent : SECRECY_GIT;
    case NAME_GIT_STORE:
        return parent == SECRECY_GIT ? SECRECY_GIT_STORE : parent;
    case NAME_GIT_LOGS:
        return is_in_git(parent) ? SECRECY_GIT_LOGS : parent;
    default:
        return parent;
    }
}

static enum secrecy of_file(enum name_kind kind)
{
    static const enum secrecy by_kind[NAME_FIRST_OF_DIRECTORY] = {
        [NAME_CREDENTIAL] = SECRECY_HIDDEN, [NAME_SECRET] = SECRECY_HIDDEN,
        [NAME_SOURCE] = SECRECY_SOURCE,     [NAME_SUSPECT] = SECRECY_SUSPECT,
        [NAME_SETTINGS] = SECRECY_SETTINGS, [NAME_GIT_CONFIG] = SECRECY_GIT_CONFIG,
        [NAME_GIT_LOG] = SECRECY_GIT_LOG,
    };

    return by_kind[kind];
}

static enum secrecy of_installed_file(const struct shared_path *path, enum secrecy secrecy)
{
    const char *name = last_name(path);

    if (secrecy == SECRECY_SETTINGS || strncasecmp(name, ".npmrc", strlen(".npmrc")) == 0)
        return SECRECY_SETTINGS;
    return secrecy == SECRECY_HIDDEN && *name == '.' ? SECRECY_HIDDEN : SECRECY_PUBLIC;
}

enum secrecy secrecy_by_default(enum secrecy parent, const struct shared_path *path,
                                bool is_directory)
{
    if (parent == SECRECY_HIDDEN || parent == SECRECY_SHOWN || parent == SECRECY_PUBLIC)
        return parent;
    if (is_directory)
        return of_directory(parent, match_rules(path, true));
    /* At any depth, since a submodule's directory has its name: modules/lib/objects/config. */
    if (is_in_git(parent) && strncmp(last_name(path), "config", strlen("config")) == 0)
        return SECRECY_GIT_CONFIG;
    if (parent == SECRECY_GIT_LOGS)
        return SECRECY_GIT_LOG;

    enum secrecy secrecy = of_file(match_rules(path, false) ?: kind_of_original(path));

    if (parent == SECRECY_GIT_STORE)
        return secrecy == SECRECY_GIT_LOG ? secrecy : SECRECY_PUBLIC;
    return parent == SECRECY_INSTALLED ? of_installed_file(path, secrecy) : secrecy;
}

enum secrecy secrecy_of_share(const char *host_path)
{
    struct shared_path path = {host_path, strlen(host_path), 0, ""};

    return match_rules(&path, true) == NAME_GIT ? SECRECY_GIT : SECRECY_NONE;
}

enum secrecy secrecy_of(const struct secrets *secrets, enum secrecy parent,
                        const struct shared_path *path, bool is_directory)
{
    if (parent == SECRECY_SHOWN || globs_match(secrets->show, path))
        return SECRECY_SHOWN;
    return globs_match(secrets->hide, path) ? SECRECY_HIDDEN
                                            : secrecy_by_default(parent, path, is_directory);
}
