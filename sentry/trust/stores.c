/* Which files are trust stores, and what is given for them. */
#include "sentry/trust/stores.h"

#include <errno.h>
#include <stdio.h>

#include "base/heap.h"
#include "sentry/trust/certificates.h"
#include "vfs/core/path.h"
#include "vfs/core/version.h"
#include "vfs/overlay/contents.h"
#include "vfs/overlay/regular.h"
#include "vfs/tree/memory_file.h"
#include "vfs/tree/tree.h"

#define REMEMBERED_MAX 64
/* The public roots take over 200 KiB. A chain, or a test's certificates, takes a few. */
#define PUBLIC_BUNDLE_MIN (32 * KIB)
/* Stands for "/" in the name of an alias, which is the path of its store. */
#define ALIAS_SLASH '+'

static const char *const system_bundles[] = {
    "/etc/ssl/certs/ca-certificates.crt", /* Debian, Alpine, Arch */
    "/etc/pki/tls/certs/ca-bundle.crt",   /* Fedora */
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
    "/etc/ssl/ca-bundle.pem", /* SUSE */
    "/etc/ssl/cert.pem",
    "/etc/ca-certificates/extracted/tls-ca-bundle.pem", /* where Arch's and SUSE's lead */
    "/var/lib/ca-certificates/ca-bundle.pem",
};

const char *trust_added, *system_bundle;
bool system_bundle_is_spare;

/* Paths from the sandbox's root. The one that was longest without mention is last. */
static char *remembered[REMEMBERED_MAX];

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

/* Part of the system or of its settings, or mounted by itself. Any other may be somebody's work. */
static bool is_installed(struct path path)
{
    static const char *const places[] = {
        "/etc/",       "/usr/lib/",          "/usr/share/", "/usr/local/etc/", "/usr/local/share/",
        "/nix/store/", (TRUST_DIRECTORY "/")};
    char text[PATH_MAX];

    if (path_text(path, text, sizeof text) < 0)
        return false;
    for (size_t i = 0; i < ARRAY_SIZE(places); i++)
        if (strncmp(text, places[i], strlen(places[i])) == 0)
            return true;
    return path_is_mount_root(path) && S_ISREG(path_inode(path)->mode);
}

static bool is_in(struct path path, const char *directory)
{
    while (path.dentry && path_is_mount_root(path))
        path = path_step_up(path);
    return path.dentry && path.dentry->parent && strcmp(path.dentry->parent->name, directory) == 0;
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

static bool extend_or_copy(struct text *store)
{
    extend_bundle(store);
    return true;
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

static store_extender *choose_extender(struct path path, int flags)
{
    const char *name = path.dentry->name;

    if (strcmp(name, "jssecacerts") == 0)
        return is_in(path, "security") && reader_is_java() ? extend_keystore : NULL;
    if (ends_with(name, ".trust.p11-kit"))
        return reader_has_mapped("p11-kit-trust") ? extend_p11_kit : NULL;
    if (is_system_bundle(path))
        return reader_speaks_tls() ? extend_bundle : NULL;

    bool is_named = is_remembered(path);

    if (!is_named && !ends_with(name, ".pem") && !ends_with(name, ".crt"))
        return NULL;

    /* A package's own public roots, like certifi's. Its checksum is on record. */
    bool is_packaged = !is_named && path_inode(path)->size >= (off_t)PUBLIC_BUNDLE_MIN;
    enum purpose purpose = reader_purpose(name, flags, is_named || is_in(path, "ssl"));

    if (purpose == AS_DATA || (purpose == FOR_EITHER && (is_packaged || !is_installed(path))))
        return NULL;
    return is_named || is_packaged ? extend_bundle : extend_pinned;
}

/* A program that copies a file takes these from the descriptor. */
static void copy_attributes(struct inode *to, const struct inode *from)
{
    to->mode = from->mode & (S_IFMT | ACCESSPERMS);
    to->uid = from->uid;
    to->gid = from->gid;
    to->atime = from->atime;
    to->mtime = from->mtime;
    to->ctime = from->ctime;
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
    copy_attributes(extended->inode, file_inode(*file));
    file_put(*file);
    *file = opened;
    return 0;
}

/* ---- Names that are looked for, and are in no listing. ---- */

static int supply_extended(struct path start, const char *path, store_extender *extender,
                           struct dentry **out)
{
    static bool is_busy; /* `path` may be a link to the name that is being supplied */
    AUTO_FILE struct file *store = NULL;

    if (is_busy)
        return 0;
    is_busy = true;

    int error = path_open(start, path, O_RDONLY | O_NONBLOCK | O_NOCTTY, 0, &store);

    is_busy = false;
    if (error || !may_be_store(store->dentry))
        return call_is_wait(error) ? error : 0;
    return extend(store->dentry, extender, out);
}

static void replace_bytes(char *text, char from, char to)
{
    while ((text = strchr(text, from)))
        *text++ = to;
}

bool store_alias(struct path path, char alias[static PATH_MAX])
{
    char *name = stpcpy(alias, TRUST_DIRECTORY "/");

    if (path.mount == &internal_mount || !may_be_store(path.dentry) || is_installed(path) ||
        !path_equal(caller_root(), mount_root()) || path_text(path, name, NAME_MAX + 1) < 0 ||
        strchr(name, ALIAS_SLASH))
        return false;
    replace_bytes(name, '/', ALIAS_SLASH);
    return true;
}

static int supply_aliased(const char *name, struct dentry **out)
{
    char path[NAME_MAX + 1];

    replace_bytes(strcpy(path, name), ALIAS_SLASH, '/');
    return supply_extended(mount_root(), path, extend_or_copy, out);
}

/* The authority is the first. Somebody may be making links to the others in a folder of theirs. */
static int supply_hashed(const struct location *at, struct dentry **out)
{
    struct pem_block block;
    char hashed[sizeof "01234567.0"];
    uint32_t hash;
    bool has_all = is_installed(at->dir);

    for (const char *rest = trust_added; pem_next(&rest, &block); rest = has_all ? rest : "") {
        if (!certificate_subject_hash(cursor_over(block.der, block.der_len), &hash))
            continue;
        (void)snprintf(hashed, sizeof hashed, "%08x.0", hash);
        if (strcmp(at->name, hashed) == 0)
            return memory_file_holding(hashed, trust_added, strlen(trust_added), out);
    }
    return 0;
}

static int supply(const struct location *at, struct path *out)
{
    const char *name = at->name, *directory = at->dir.dentry->name;
    struct dentry *made = NULL;
    int error;

    if (name[0] == ALIAS_SLASH && strcmp(directory, basename(TRUST_DIRECTORY)) == 0)
        error = supply_aliased(name, &made);
    /* Java prefers this to the cacerts beside it, which is what its tools edit. */
    else if (strcmp(name, "jssecacerts") == 0 && strcmp(directory, "security") == 0)
        error = reader_is_java() ? supply_extended(at->dir, "cacerts", extend_keystore, &made) : 0;
    else if (strspn(name, "0123456789abcdef") == 8 && strcmp(name + 8, ".0") == 0)
        error = reader_speaks_tls() ? supply_hashed(at, &made) : 0;
    else
        return -ENOENT;
    lookup_trail.spoiled = true; /* the answer is not for every program, nor for good */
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
