/* Which files are trust stores, which programs read them as such, and what those are given. */
#include "sentry/trust/stores.h"

#include <errno.h>
#include <fnmatch.h>
#include <stdio.h>

#include "base/heap.h"
#include "sentry/mm/mm.h"
#include "sentry/trust/certificates.h"
#include "vfs/core/caller.h"
#include "vfs/core/path.h"
#include "vfs/core/version.h"
#include "vfs/overlay/contents.h"
#include "vfs/overlay/regular.h"
#include "vfs/tree/memory_file.h"
#include "vfs/tree/tree.h"

#define REMEMBERED_MAX 64
/* The public roots take over 200 KiB. A chain, or a test's certificates, takes a few. */
#define PUBLIC_BUNDLE_MIN (32 * KIB)
/* A smaller program has no room for a TLS library of its own. */
#define TLS_PROGRAM_MIN MIB

static const char *const system_bundles[] = {
    "/etc/ssl/certs/ca-certificates.crt", /* Debian, Alpine, Arch */
    "/etc/pki/tls/certs/ca-bundle.crt",   /* Fedora */
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
    "/etc/ssl/ca-bundle.pem", /* SUSE */
    "/etc/ssl/cert.pem",
};

const char *trust_added, *system_bundle;
bool system_bundle_is_spare;

/* Paths from the sandbox's root. The one that was longest without mention is last. */
static char *remembered[REMEMBERED_MAX];

/* ---- The readers. ---- */

/* NULL for a client's operation, and for a process that has yet to run anything. */
static const struct process *calling_process(void)
{
    const struct process *process = caller ? process_find(caller->ids->pid) : NULL;

    return process && process->mm && process->exe.dentry ? process : NULL;
}

static bool is_running(const char *glob)
{
    const struct process *process = calling_process();

    return process && fnmatch(glob, process->exe.dentry->name, 0) == 0;
}

/* So cp, tar and sha256sum see a store as it is. git leaves TLS to its helpers. */
static bool speaks_tls(void)
{
    const struct process *process = calling_process();

    return process && !is_running("git") &&
           (path_inode(process->exe)->size >= (off_t)TLS_PROGRAM_MIN ||
            mapped_files_have_name(&process->mm->files, "ssl") ||
            mapped_files_have_name(&process->mm->files, "tls"));
}

static bool is_java(void)
{
    const struct process *process = calling_process();

    return process && !is_running("keytool") &&
           mapped_files_have_name(&process->mm->files, "libjvm");
}

/* ---- The stores. ---- */

void store_remember(struct path path)
{
    char text[PATH_MAX], *copy;
    size_t i = 0;

    if (path_text_from((struct path){0}, path, text, sizeof text) < 0)
        return;
    while (i < REMEMBERED_MAX - 1 && remembered[i] && strcmp(remembered[i], text) != 0)
        i++;
    if (!(copy = heap_strdup(text)))
        return;
    heap_free(remembered[i]);
    memmove(remembered + 1, remembered, i * sizeof *remembered);
    remembered[0] = copy;
}

static bool is_remembered(struct path path)
{
    char text[PATH_MAX];

    for (size_t i = 0; i < REMEMBERED_MAX && remembered[i]; i++)
        if (strcmp(basename(remembered[i]), path.dentry->name) == 0 &&
            path_text_from((struct path){0}, path, text, sizeof text) >= 0 &&
            strcmp(remembered[i], text) == 0)
            return true;
    return false;
}

static bool is_system_bundle(struct path path)
{
    char text[PATH_MAX];

    for (size_t i = 0; i < ARRAY_SIZE(system_bundles); i++)
        if (strcmp(basename(system_bundles[i]), path.dentry->name) == 0 &&
            path_text(path, text, sizeof text) >= 0 && strcmp(system_bundles[i], text) == 0)
            return true;
    return false;
}

static bool ends_with(const char *name, const char *ending)
{
    size_t len = strlen(name), wanted = strlen(ending);

    return len >= wanted && strcmp(name + len - wanted, ending) == 0;
}

static bool may_be_store(struct dentry *dentry)
{
    return dentry_node(dentry) && S_ISREG(dentry->inode->mode) &&
           dentry->inode->size <= (off_t)STORE_MAX;
}

int store_read(struct dentry *dentry, size_t len, struct text *out)
{
    AUTO_FREE char *bytes = heap_resize(NULL, len + 1);
    struct io to = io_local(bytes, len);
    long count = bytes ? 1 : -ENOMEM;

    while (count > 0 && to.left)
        count = contents_read(dentry_node(dentry), &to, (off_t)to.done);
    if (count < 0)
        return (int)count;
    text_append(out, bytes, to.done);
    return out->failed ? -ENOMEM : 0;
}

/* Each adds to a store of its kind. False if it is none, or needs nothing. */
typedef bool store_extender(struct text *store);

static bool extend_bundle(struct text *store)
{
    if (store->len && (!pem_has_certificate(store->data, store->len) ||
                       memmem(store->data, store->len, trust_added, strlen(trust_added))))
        return false;
    text_printf(store, "%s", trust_added);
    return true;
}

/* A copy of the caller's own authority, as `curl --cacert` is given it. */
static bool extend_pinned(struct text *store)
{
    struct pem_block first, added;

    if (!store->len || !pem_next(&(const char *){store->data}, &first) ||
        strstr(store->data, "PRIVATE KEY"))
        return false;
    for (const char *rest = trust_added; pem_next(&rest, &added);)
        if (added.der_len == first.der_len && memcmp(added.der, first.der, first.der_len) == 0)
            return extend_bundle(store);
    return false;
}

/*
 * GnuTLS and NSS read this on Fedora and Arch. p11-kit takes its size from its path, so the
 * certificates take the room of its comments, which are most of it.
 */
static bool extend_p11_kit(struct text *store)
{
    AUTO_TEXT struct text original = *store;
    struct pem_block block;

    *store = (struct text){0};
    for (const char *line = original.data ?: "", *end; *line; line = end + !!*end) {
        end = strchrnul(line, '\n');
        if (*line != '#')
            text_append(store, line, end - line + !!*end);
    }
    for (const char *rest = trust_added; pem_next(&rest, &block);)
        text_printf(store, "\n[p11-kit-object-v1]\ntrusted: true\n%.*s\n", (int)block.len,
                    block.text);
    while (store->len < original.len && !store->failed)
        text_append(store, "\n", 1);
    return store->len <= original.len;
}

static bool extend_keystore(struct text *store)
{
    AUTO_TEXT struct text original = *store;

    *store = (struct text){0};
    return keystore_merge(cursor_over(original.data, original.len), trust_added, store);
}

/* Leaves `*out` NULL if `dentry` turns out to need nothing. */
static int extend(struct dentry *dentry, store_extender *extender, struct dentry **out)
{
    AUTO_TEXT struct text store = {0};
    int error = store_read(dentry, dentry->inode->size, &store);

    if (error || !extender(&store))
        return error;
    return store.failed ? -ENOMEM : memory_file_holding(dentry->name, store.data, store.len, out);
}

/*
 * Any other file of certificates. OpenSSL and its forks open one without O_CLOEXEC, unlike Python,
 * node, Go and Rust when they pack it or check its hash.
 */
static store_extender *choose_for_unnamed(const struct inode *inode, int flags)
{
    if (inode->size >= (off_t)PUBLIC_BUNDLE_MIN) /* a package's own public roots, like certifi's */
        return flags & O_CLOEXEC ? NULL : extend_bundle;
    return is_running("openssl") || ((flags & O_CLOEXEC) && is_running("python*")) ? NULL
                                                                                   : extend_pinned;
}

static store_extender *choose_extender(struct path path, int flags)
{
    const char *name = path.dentry->name;
    store_extender *extender = NULL;

    if (strcmp(name, "jssecacerts") == 0)
        return is_java() ? extend_keystore : NULL;
    if (ends_with(name, ".trust.p11-kit"))
        extender = extend_p11_kit;
    else if (is_system_bundle(path) || is_remembered(path))
        extender = extend_bundle;
    else if (ends_with(name, ".pem") || ends_with(name, ".crt"))
        extender = choose_for_unnamed(path_inode(path), flags);
    return extender && speaks_tls() ? extender : NULL;
}

int trust_on_open(struct file **file, int flags)
{
    if (!may_be_store((*file)->dentry) || (flags & O_PATH))
        return 0;
    if (file_writable(*file))
        return copies_watch(*file);

    store_extender *extender = flags & O_TRUNC ? NULL : choose_extender(file_path(*file), flags);
    AUTO_DENTRY struct dentry *extended = NULL;
    struct file *opened;
    int error = extender ? extend((*file)->dentry, extender, &extended) : 0;

    if (error || !extended || (error = regular_open(extended, (*file)->flags, &opened)))
        return error;
    file_put(*file);
    *file = opened;
    return 0;
}

/* ---- Names that are looked for, and are in no listing. ---- */

/* Java prefers jssecacerts to the cacerts beside it, which is what its tools edit. */
static int supply_keystore(const struct location *at, struct dentry **out)
{
    AUTO_FILE struct file *cacerts = NULL;
    int error = path_open(at->dir, "cacerts", O_RDONLY | O_NONBLOCK, 0, &cacerts);

    if (error || !may_be_store(cacerts->dentry))
        return call_is_wait(error) ? error : 0;
    return extend(cacerts->dentry, extend_keystore, out);
}

static int supply_hashed(const char *name, struct dentry **out)
{
    struct pem_block block;
    char hashed[sizeof "01234567.0"];
    uint32_t hash;

    for (const char *rest = trust_added; pem_next(&rest, &block);) {
        if (!certificate_subject_hash(cursor_over(block.der, block.der_len), &hash))
            continue;
        (void)snprintf(hashed, sizeof hashed, "%08x.0", hash);
        if (strcmp(name, hashed) == 0)
            return memory_file_holding(name, trust_added, strlen(trust_added), out);
    }
    return 0;
}

static int supply(const struct location *at, struct path *out)
{
    bool is_keystore = strcmp(at->name, "jssecacerts") == 0;
    bool is_hashed = strspn(at->name, "0123456789abcdef") == 8 && strcmp(at->name + 8, ".0") == 0;
    struct dentry *made = NULL;
    int error = 0;

    if (!is_keystore && !is_hashed)
        return -ENOENT;
    if (is_keystore && is_java())
        error = supply_keystore(at, &made);
    else if (is_hashed && speaks_tls())
        error = supply_hashed(at->name, &made);
    lookup_trail.spoiled = true; /* the answer is not for every program */
    *out = (struct path){&internal_mount, made};
    return error ?: made ? 0 : -ENOENT;
}

/* ---- At boot. ---- */

static void find_system_bundles(void)
{
    for (size_t i = 0; i < ARRAY_SIZE(system_bundles); i++) {
        AUTO_PATH struct path found = {0};

        if (path_lookup(mount_root(), system_bundles[i], 0, &found))
            continue;
        store_remember(found);
        system_bundle = system_bundle ?: system_bundles[i];
    }
}

int trust_start(const char *certificates, const char *spare_roots)
{
    int error = tree_add_text(AUTHORITY_PATH, certificates);

    trust_added = certificates;
    miss_supplier = supply;
    find_system_bundles();
    if (error || system_bundle)
        return error;
    system_bundle = system_bundles[0];
    system_bundle_is_spare = true;
    return tree_add_text(system_bundle, spare_roots);
}
